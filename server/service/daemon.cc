#include "server/service/daemon.h"

#include <fcntl.h>
#include <grpc/grpc.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <list>

#include "chunkfeed/v1/feed.grpc.pb.h"
#include "common/frame.h"
#include "common/text.h"
#include "common/unix_socket.h"
#include "server/service/stream_call.h"

namespace chunkfeed::server {
namespace {

constexpr size_t kMaxStreams = 1024;

template <typename Response>
grpc::Status Reply(absl::StatusOr<Response> result, Response* response) {
  if (!result.ok()) return ToGrpc(result.status());
  *response = *std::move(result);
  return grpc::Status::OK;
}

// For a daemon that listens. A private one watches its clients' processes instead.
void Configure(grpc::ServerBuilder& builder) {
  // Or a second daemon could bind the same port and take some of the clients.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A client whose host has vanished is dropped, but not one that a debugger holds for a while.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 540'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

}  // namespace

// The unary calls run on gRPC's threads, which multiply when they block.
class Daemon::Server final : public v1::Feed::WithRawMethod_Stream<v1::Feed::Service> {
 public:
  Server(Folder root, Engine& engine) : root_(std::move(root)), engine_(engine) {}

  ~Server() override {
    door.Stop();
    if (arrivals_ == nullptr) return;
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
    {
      const MutexLock lock(mutex_);
      stopping_ = true;
      arrivals_->Shutdown();
    }
    if (acceptor_.joinable()) acceptor_.join();
    void* tag = nullptr;
    bool ok = false;
    while (arrivals_->Next(&tag, &ok)) {
    }
    for (Running& running : running_) running.thread.join();
  }

  bool Start(grpc::ServerBuilder& builder) {
    builder.RegisterService(this);
    arrivals_ = builder.AddCompletionQueue(/*is_frequently_polled=*/false);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return false;
    acceptor_ = std::thread([this] { AcceptStreams(); });
    door.Start([this](Descriptor socket) {
      fcntl(socket.get(), F_SETFL, O_NONBLOCK);
      grpc::AddInsecureChannelFromFd(server_.get(), socket.Release());
    });
    return true;
  }

  grpc::Status List(grpc::ServerContext* /*context*/, const v1::ListRequest* request,
                    v1::ListResponse* response) override {
    return Reply(server::List(root_, *request), response);
  }

  grpc::Status Describe(grpc::ServerContext* /*context*/, const v1::DescribeRequest* request,
                        v1::DescribeResponse* response) override {
    return Reply(server::Describe(root_, *request), response);
  }

  grpc::Status Files(grpc::ServerContext* /*context*/, const v1::Dataset* request,
                     grpc::ServerWriter<v1::FilesResponse>* writer) override {
    return ToGrpc(server::Files(root_, *request,
                                [&](const auto& response) { return writer->Write(response); }));
  }

  grpc::Status Verify(grpc::ServerContext* /*context*/, const v1::VerifyRequest* request,
                      grpc::ServerWriter<v1::VerifyResponse>* writer) override {
    return ToGrpc(server::Verify(root_, engine_, *request,
                                 [&](const auto& response) { return writer->Write(response); }));
  }

  grpc::Status Prepare(grpc::ServerContext* /*context*/, const v1::Sampling* request,
                       v1::Schema* response) override {
    const absl::StatusOr<Sampling> sampling = server::Prepare(root_, engine_, *request);
    if (sampling.ok()) *response = SchemaOf(*sampling);
    return ToGrpc(sampling.status());
  }

  UnixDoor door;

 private:
  struct Running {
    std::atomic<bool> over = false;
    std::thread thread;
  };

  std::unique_ptr<StreamCall> AwaitCall() {
    auto call = std::make_unique<StreamCall>(root_, engine_, door);
    {
      const MutexLock lock(mutex_);
      if (stopping_) return nullptr;
      RequestStream(&call->context, &call->wire, &call->queue, arrivals_.get(), call.get());
    }
    void* tag = nullptr;
    bool ok = false;
    return arrivals_->Next(&tag, &ok) && ok ? std::move(call) : nullptr;
  }

  void AcceptStreams() {
    while (std::unique_ptr<StreamCall> call = AwaitCall()) {
      running_.remove_if([](Running& running) {
        if (running.over) running.thread.join();
        return !running.thread.joinable();
      });
      if (running_.size() >= kMaxStreams) {
        call->Finish(TooLarge("the daemon already has {} streams, its limit", kMaxStreams));
        continue;
      }
      Running& running = running_.emplace_back();
      running.thread = std::thread([&running, call = std::move(call)]() mutable {
        pthread_setname_np(pthread_self(), "cf-stream");
        call->Serve();
        call.reset();
        running.over = true;
      });
    }
  }

  const Folder root_;
  Engine& engine_;
  std::unique_ptr<grpc::ServerCompletionQueue> arrivals_;
  std::unique_ptr<grpc::Server> server_;
  std::thread acceptor_;
  std::list<Running> running_;  // the acceptor's, while it runs
  Mutex mutex_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(const Folder& root, Engine& engine,
                                                      const std::vector<std::string>& addresses) {
  grpc_init();  // and never shut down, which can wait ten seconds for one of its threads
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMostRequestBytes);
  if (!addresses.empty()) Configure(builder);
  std::unique_ptr<Daemon> daemon(new Daemon());
  daemon->server_ = std::make_unique<Server>(root, engine);
  std::vector<int> ports(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (IsUnixAddress(addresses[i])) {
      CF_RETURN_IF_ERROR(
          Within("cannot listen on " + addresses[i], daemon->server_->door.Listen(addresses[i])));
    } else {
      builder.AddListeningPort(addresses[i], grpc::InsecureServerCredentials(), &ports[i]);
    }
  }
  if (!daemon->server_->Start(builder)) {
    return Unavailable("cannot listen on {}; is another program using it?", Listed(addresses));
  }
  for (size_t i = 0; i < addresses.size(); ++i) {
    std::string& address = daemon->addresses_.emplace_back(addresses[i]);
    if (ports[i] > 0 && address.ends_with(":0"))
      address.replace(address.size() - 1, 1, std::to_string(ports[i]));
  }
  return daemon;
}

Daemon::~Daemon() = default;

void Daemon::Adopt(Descriptor socket) { server_->door.Admit(std::move(socket)); }

}  // namespace chunkfeed::server

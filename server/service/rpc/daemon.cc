#include "server/service/rpc/daemon.h"

#include <fcntl.h>
#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include "chunkfeed/v1/feed.grpc.pb.h"
#include "common/credentials.h"
#include "common/frame.h"
#include "common/text.h"
#include "common/unix_socket.h"
#include "server/service/process/address.h"
#include "server/service/rpc/acceptor.h"
#include "server/service/rpc/attached_call.h"
#include "server/service/rpc/statistics_call.h"
#include "server/service/rpc/stream_call.h"

namespace chunkfeed::server {
namespace {

template <typename Response>
absl::Status Reply(absl::StatusOr<Response> result, Response* response) {
  CF_ASSIGN_OR_RETURN(*response, std::move(result));
  return absl::OkStatus();
}

grpc::Status Answer(const absl::StatusOr<CallLimiter::Permit>& permit,
                    absl::FunctionRef<absl::Status()> answer) {
  return ToGrpc(permit.ok() ? AsRetriable(answer()) : permit.status());
}

// For a daemon that listens. A private one watches its clients' processes instead.
void Configure(grpc::ServerBuilder& builder) {
  // Or a second daemon could bind the same port and take some of the clients.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A client whose host has vanished is dropped, but not one that a debugger holds for a while.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 540'000);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", 540'000);  // what newer versions go by
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  // Requests are received, and reflection is answered, before the admission control sees anything.
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(2 * kGiB).SetMaxThreads(512));
}

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsOf(
    const DaemonOptions& options) {
  if (options.tls_cert.empty()) return grpc::InsecureServerCredentials();
  CF_ASSIGN_OR_RETURN(const Identity identity,
                      Identity::Read("--tls-cert", options.tls_cert, "--tls-key", options.tls_key));
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs = {{identity.key, identity.chain}};
  if (!options.tls_client_ca.empty()) {
    CF_ASSIGN_OR_RETURN(tls.pem_root_certs,
                        ReadCertificates("--tls-client-ca", options.tls_client_ca));
    tls.client_certificate_request = GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  }
  return grpc::SslServerCredentials(tls);
}

}  // namespace

// All calls but Stream run on gRPC's threads, which multiply when they block.
class Daemon::Server final : public v1::Feed::WithRawMethod_Stream<v1::Feed::Service> {
 public:
  Server(Backend& backend, Tokens tokens, int64_t most_streams)
      : backend_(backend), engine_(backend.engine()), admission_(std::move(tokens), most_streams) {}

  ~Server() override {
    listener.Stop();

    if (server_ != nullptr) {
      if (auto* health = server_->GetHealthCheckService()) health->Shutdown();
      server_->Shutdown(std::chrono::system_clock::now());
    } else if (new_calls_ != nullptr) {
      new_calls_->Shutdown();
    }
    acceptor_.reset();
  }

  bool Start(grpc::ServerBuilder& builder) {
    builder.RegisterService(this);
    new_calls_ = builder.AddCompletionQueue(/*is_frequently_polled=*/false);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return false;
    if (auto* health = server_->GetHealthCheckService())
      health->SetServingStatus(v1::Feed::service_full_name(), true);
    acceptor_.emplace(
        *new_calls_, admission_,
        [this](AsyncCall& call) {
          RequestStream(&call.context, &call.stream, &call.queue, new_calls_.get(), &call);
        },
        [this](AsyncCall& call) {
          if (IsAttached(call.context)) return ServeAttached(call, queues_, engine_.fragments);
          StreamCall(call, backend_, listener, registry_, queues_).Serve();
        });
    listener.Start([this](Descriptor socket) {
      fcntl(socket.get(), F_SETFL, O_NONBLOCK);
      grpc::AddInsecureChannelFromFd(server_.get(), socket.Release());
    });
    return true;
  }

  grpc::Status List(grpc::ServerContext* context, const v1::ListRequest* request,
                    v1::ListResponse* response) override {
    return Answer(admission_.AdmitMetadataCall(*context),
                  [&] { return Reply(server::List(backend_, *request), response); });
  }

  grpc::Status Describe(grpc::ServerContext* context, const v1::DescribeRequest* request,
                        v1::DescribeResponse* response) override {
    return Answer(admission_.AdmitMetadataCall(*context),
                  [&] { return Reply(server::Describe(backend_, *request), response); });
  }

  grpc::Status Files(grpc::ServerContext* context, const v1::Dataset* request,
                     grpc::ServerWriter<v1::FilesResponse>* writer) override {
    return Answer(admission_.AdmitMetadataCall(*context), [&] {
      return server::Files(backend_, *request,
                           [&](const auto& some) { return writer->Write(some); });
    });
  }

  grpc::Status Verify(grpc::ServerContext* context, const v1::VerifyRequest* request,
                      grpc::ServerWriter<v1::VerifyResponse>* writer) override {
    return Answer(admission_.AdmitVerify(*context), [&] {
      return server::Verify(backend_, *request,
                            [&](const auto& some) { return writer->Write(some); });
    });
  }

  grpc::Status Statistics(grpc::ServerContext* context, const v1::StatisticsRequest* request,
                          grpc::ServerWriter<v1::StatisticsResponse>* writer) override {
    return Answer(admission_.AdmitScan(*context), [&] {
      return ServeStatistics(backend_, *request,
                             [&](const auto& some) { return writer->Write(some); });
    });
  }

  grpc::Status Prepare(grpc::ServerContext* context, const v1::Sampling* request,
                       v1::Schema* response) override {
    return Answer(AdmitPrepare(*context, *request), [&] {
      Progress progress([context] { return !context->IsCancelled(); });
      return Reply(FindSchema(*request, progress), response);
    });
  }

  grpc::Status PrepareWithProgress(grpc::ServerContext* context, const v1::Sampling* request,
                                   grpc::ServerWriter<v1::PrepareProgress>* writer) override {
    return Answer(AdmitPrepare(*context, *request), [&] {
      Progress progress([&progress, writer] {
        v1::PrepareProgress some;
        some.set_names_listed(progress.names_listed());
        some.set_chunks(progress.chunks());
        some.set_chunks_done(progress.chunks_done());
        return writer->Write(some);
      });
      v1::PrepareProgress last;
      CF_RETURN_IF_ERROR(Reply(FindSchema(*request, progress), last.mutable_schema()));
      writer->WriteLast(last, {});
      return absl::OkStatus();
    });
  }

  // It takes no permit, so that it works when the daemon is full.
  grpc::Status GetStatus(grpc::ServerContext* context, const v1::StatusRequest* request,
                         v1::StatusResponse* response) override {
    absl::Status status = admission_.CheckToken(*context);
    if (status.ok()) status = RefuseUnknownFields(*request);
    if (status.ok()) *response = Report();
    return ToGrpc(status);
  }

  v1::StatusResponse Report() const {
    v1::StatusResponse status;
    registry_.Report(status);
    // These also count the requests for metadata, which no stream makes.
    if (const RequestCounters* totals = backend_.storages().remote_totals())
      DescribeRequests(*totals, *status.mutable_work()->mutable_remote());
    status.set_version(CHUNKFEED_VERSION);
    status.set_reader(backend_.reader());
    status.set_threads(static_cast<int64_t>(engine_.limits.threads));
    status.set_uptime_seconds(SecondsSince(started_at_));
    status.set_memory_limit_bytes(engine_.limits.memory_bytes);
    status.set_memory_bytes(engine_.memory.in_use());
    const ChunkCache::Stats cache = engine_.cache.stats();
    status.set_chunk_bytes(cache.bytes);
    status.set_cache_bytes(cache.unpinned_bytes);
    status.set_cache_limit_bytes(engine_.limits.cache_bytes);
    status.set_evictions(cache.evictions);
    status.set_stream_limit(admission_.most_streams());
    status.set_refused_busy(status.refused_busy() + admission_.refused_busy());
    status.set_refused_token(admission_.refused_token());
    return status;
  }

  int64_t turns() const { return acceptor_.value().turns(); }

  UnixListener listener;

 private:
  absl::StatusOr<CallLimiter::Permit> AdmitPrepare(const grpc::ServerContext& context,
                                                   const v1::Sampling& request) {
    return request.min_valid().empty() ? admission_.AdmitMetadataCall(context)
                                       : admission_.AdmitScan(context);
  }

  absl::StatusOr<v1::Schema> FindSchema(const v1::Sampling& request, Progress& progress) const {
    CF_ASSIGN_OR_RETURN(const Prepared prepared, server::Prepare(backend_, request, progress));
    return SchemaOf(prepared);
  }

  Backend& backend_;
  Engine& engine_;
  const Clock::time_point started_at_ = Clock::now();
  AdmissionControl admission_;
  StreamRegistry registry_;
  SendQueues queues_;
  std::unique_ptr<grpc::ServerCompletionQueue> new_calls_;
  std::unique_ptr<grpc::Server> server_;
  std::optional<Acceptor> acceptor_;
};

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(Backend& backend,
                                                      const DaemonOptions& options) {
  grpc_init();  // and never shut down, which can wait ten seconds for one of its threads
  const std::vector<std::string>& addresses = options.listen;
  CF_ASSIGN_OR_RETURN(const auto credentials, CredentialsOf(options));
  CF_ASSIGN_OR_RETURN(Tokens tokens,
                      options.token_file.empty() ? Tokens() : Tokens::Read(options.token_file));
  grpc::EnableDefaultHealthCheckService(!addresses.empty());
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMostRequestBytes);
  if (!addresses.empty()) Configure(builder);
  std::unique_ptr<Daemon> daemon(new Daemon());
  daemon->server_ = std::make_unique<Server>(backend, std::move(tokens), options.most_streams);
  std::vector<int> ports(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (IsUnixAddress(addresses[i])) {
      CF_RETURN_IF_ERROR(Within("cannot listen on " + addresses[i],
                                daemon->server_->listener.Listen(addresses[i])));
    } else {
      builder.AddListeningPort(addresses[i], credentials, &ports[i]);
    }
  }
  if (!daemon->server_->Start(builder)) {
    return Unavailable(
        "cannot listen on {}; is another program using it, or is it not this host's?",
        Listed(addresses));
  }
  for (size_t i = 0; i < addresses.size(); ++i)
    daemon->addresses_.push_back(WithPort(addresses[i], ports[i]));
  return daemon;
}

Daemon::~Daemon() = default;

void Daemon::Adopt(Descriptor socket) { server_->listener.Admit(std::move(socket)); }

v1::StatusResponse Daemon::Status() const { return server_->Report(); }

int64_t Daemon::Heartbeat() const {
  server_->Report();  // for the locks that it takes
  return server_->turns();
}

}  // namespace chunkfeed::server

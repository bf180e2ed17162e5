#include "server/service/main/flags.h"

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "common/text.h"
#include "common/unix_socket.h"
#include "common/url.h"
#include "common/variable.h"
#include "server/runtime/resource_limits.h"
#include "server/service/main/config_file.h"
#include "server/service/process/address.h"

namespace chunkfeed::server {
namespace {

constexpr int64_t kLeastMemory = 16 * kMiB;

// The one group that a private daemon takes from its user's environment.
constexpr const char* kEngineGroup = "Reading";

// What is settled only once all are known.
struct Unsettled {
  std::string config;
  std::optional<int64_t> memory;
  std::optional<int64_t> cache;
  std::string direct = "auto";
  bool insecure = false;
};

CLI::Option* AddSize(CLI::App& app, const char* name, std::optional<int64_t>& size,
                     const char* help) {
  const auto set = [name, &size](const std::string& text) {
    const absl::StatusOr<int64_t> parsed = ParseSize(text);
    if (!parsed.ok()) throw CLI::ValidationError(name, MessageOf(parsed.status()));
    size = *parsed;
  };
  return app.add_option_function<std::string>(name, set, help)->type_name("SIZE");
}

CLI::Option* AddChoice(CLI::App& app, const char* name, const std::vector<std::string>& choices,
                       const std::function<void(const std::string&)>& set, const char* help) {
  return app.add_option_function(name, set, help)->type_name("")->check(CLI::IsMember(choices));
}

void AddReadingFlags(CLI::App& app, Flags& flags, Unsettled& rest) {
  app.option_defaults()->group(kEngineGroup);
  AddSize(app, "--memory", rest.memory,
          "Bound on all buffers [a quarter of the machine's, to 16GiB]");
  AddSize(app, "--cache", rest.cache, "The part that may keep chunks no epoch still needs [half]");
  app.add_option("--threads", flags.engine.limits.threads,
                 "Threads that decode [one for each core]")
      ->type_name("N")
      ->check(CLI::Range(1, 4096).description(""));
  AddChoice(
      app, "--io", {"auto", "uring", "pread"}, [&](const std::string& io) { flags.io = io; },
      "How to read what is not in the page cache [auto]");
  AddChoice(
      app, "--direct", {"auto", "on", "off"},
      [&](const std::string& direct) { rest.direct = direct; },
      "Whether to read past the page cache [auto: if the data cannot stay there]");
}

void AddAccessFlags(CLI::App& app, Flags& flags, Unsettled& rest) {
  DaemonOptions& daemon = flags.daemon;
  app.option_defaults()->group("Access");
  app.add_option("--tls-cert", daemon.tls_cert, "The daemon's certificate chain, as PEM")
      ->type_name("FILE");
  app.add_option("--tls-key", daemon.tls_key, "Its key")->type_name("FILE");
  app.add_option("--tls-client-ca", daemon.tls_client_ca,
                 "Admit only clients with a certificate from these authorities")
      ->type_name("FILE");
  app.add_option("--token-file", daemon.token_file,
                 "Admit only clients with one of its lines as their token")
      ->type_name("FILE");
  app.add_flag(
      "--insecure", rest.insecure,
      "Allow an address that other machines can reach, without TLS and a token or client CA");
  app.add_option("--allow-links", flags.root.link_trees,
                 "A tree outside the root that symbolic links may enter; may be repeated")
      ->type_name("DIR");
  app.add_option("--max-streams", daemon.most_streams, "Streams at one time [1024]")
      ->type_name("N")
      ->check(CLI::Range(1, 65'536).description(""));
}

void AddRemoteFlags(CLI::App& app, RemoteOptions& remote) {
  app.option_defaults()->group("Buckets and web servers");
  const auto set_options = [&remote](const std::vector<std::string>& settings) {
    for (const std::string& setting : settings) {
      const size_t equals = setting.find('=');
      if (equals == std::string::npos)
        throw CLI::ValidationError("--storage-option", "must be KEY=VALUE");
      remote.storage_options[setting.substr(0, equals)] = setting.substr(equals + 1);
    }
  };
  app.add_option_function<std::vector<std::string>>(
         "--storage-option", set_options, "Such as anon=true or region=eu-west-1; may be repeated")
      ->type_name("KEY=VALUE");
  app.add_option("--allow-url", remote.allowed,
                 "Where else redirects and references in the data may lead; may be repeated")
      ->type_name("PREFIX")
      ->check([](const std::string& prefix) { return MessageOf(CheckPrefix(prefix)); });
  app.add_option("--disk-cache", remote.disk_cache,
                 "Keep fetched bytes there, across epochs and runs")
      ->type_name("DIR");
  AddSize(app, "--disk-cache-size", remote.disk_cache_bytes, "Its limit [half of that disk]");
}

void AddWatchingFlags(CLI::App& app, Flags& flags) {
  static const std::vector<std::string> kLevelNames = {"debug", "info", "warning", "error"};
  app.option_defaults()->group("Watching");
  app.add_option("--metrics", flags.metrics, "Serve Prometheus metrics there, at /metrics")
      ->type_name("HOST:PORT");
  AddChoice(
      app, "--log-format", {"text", "json"},
      [&](const std::string& format) { flags.log.json = format == "json"; },
      "Lines for people, or a JSON object on each [text]");
  const auto set_level = [&flags](const std::string& name) {
    flags.log.level =
        static_cast<Level>(std::ranges::find(kLevelNames, name) - kLevelNames.begin());
  };
  AddChoice(app, "--log-level", kLevelNames, set_level, "The least that is logged [info]");
}

bool IsSetting(const CLI::Option* option) {
  const std::string& name = option->get_single_name();
  return name != "help" && name != "version" && !option->get_group().empty();
}

void SetIfUnset(CLI::Option& option, const std::vector<std::string>& values,
                const std::string& source) {
  if (option.count() > 0 || values.empty()) return;
  try {
    option.add_result(values)->run_callback();
  } catch (const CLI::ParseError& error) {
    throw CLI::ValidationError(source, Printable(error.what()));
  }
}

void TakeEnvironment(CLI::App& app, bool is_private) {
  for (CLI::Option* option : app.get_options(IsSetting)) {
    const std::string name = "CHUNKFEED_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                                                option->get_single_name(), {{"-", "_"}}));
    const std::string value = Variable(name.c_str());
    if (value.empty() || (is_private && option->get_group() != kEngineGroup)) continue;
    const bool is_list = option->get_items_expected_max() > 1;
    SetIfUnset(*option, is_list ? CLI::detail::split(value, ',') : std::vector{value}, name);
  }
}

void TakeConfig(CLI::App& app, const std::string& path) {
  const absl::StatusOr<Config> config = ReadConfig(path);
  if (!config.ok()) throw CLI::ValidationError(MessageOf(config.status()));
  for (const auto& [key, values] : *config) {
    CLI::Option* option = app.get_option_no_throw("--" + key);
    if (option == nullptr || !IsSetting(option) || key == "config")
      throw CLI::ValidationError(
          path, Quoted(key) + " is no setting; keys are spelled as the flags, such as max-streams");
    SetIfUnset(*option, values, path);
  }
}

void SettleRoot(Flags& flags) {
  Root& root = flags.root;
  if (const absl::Status status = IsUrl(root.path) ? CheckUrl(root.path) : absl::OkStatus();
      !status.ok())
    throw CLI::ValidationError("--root", MessageOf(status));
  root.remote.is_private = flags.private_socket >= 0;
  root.remote.environment = Variables(IsRemoteVariable);
}

void SettleEngine(const Unsettled& rest, Flags& flags) {
  if (flags.private_socket >= 0) UseAllCoresOfJob();
  EngineOptions& engine = flags.engine;
  engine.limits.memory_bytes =
      rest.memory.value_or(std::clamp(AllowedMemory() / 4, kLeastMemory, 16 * kGiB));
  engine.limits.cache_bytes = rest.cache.value_or(engine.limits.memory_bytes / 2);
  if (engine.limits.memory_bytes < kLeastMemory)
    throw CLI::ValidationError("--memory", "must be at least " + FormatSize(kLeastMemory));
  if (engine.limits.cache_bytes > engine.limits.memory_bytes)
    throw CLI::ValidationError("--cache", "is a part of --memory, which is only " +
                                              FormatSize(engine.limits.memory_bytes));
  // A shuffle finds less than a quarter of such data still cached.
  if (rest.direct != "off")
    engine.least_direct_bytes = rest.direct == "on" ? 0 : AllowedMemory() / 2 * 3;
  engine.first_epoch_to_keep_plain = flags.private_socket >= 0 ? 1 : 0;
}

bool IsHostAndPort(const std::string& address) {
  const size_t colon = address.rfind(':');
  return colon != std::string::npos && colon > 0 &&
         ParseNumber<uint16_t>(address.substr(colon + 1));
}

void SettleAccess(bool insecure, Flags& flags) {
  DaemonOptions& daemon = flags.daemon;
  if (daemon.tls_cert.empty() != daemon.tls_key.empty() ||
      (daemon.tls_cert.empty() && !daemon.tls_client_ca.empty()))
    throw CLI::ValidationError("TLS needs both --tls-cert and --tls-key");
  const bool guarded =
      !daemon.tls_cert.empty() && !(daemon.token_file.empty() && daemon.tls_client_ca.empty());
  if (daemon.listen.empty()) daemon.listen = {"127.0.0.1:7411"};
  if (flags.private_socket >= 0) daemon.listen.clear();
  for (const std::string& address : daemon.listen) {
    if (!IsUnixAddress(address) && !IsHostAndPort(address))
      throw CLI::ValidationError("--listen", address + " is neither HOST:PORT nor unix:PATH");
    if (insecure || guarded || IsLocalAddress(address)) continue;
    throw CLI::ValidationError(
        "--listen", "anyone who can reach " + address +
                        " could read all the data; give --tls-cert and --tls-key with --token-file "
                        "or --tls-client-ca, or allow that with --insecure");
  }
  if (!flags.metrics.empty() && !IsHostAndPort(flags.metrics))
    throw CLI::ValidationError("--metrics", flags.metrics + " is not HOST:PORT");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags{.engine = {.limits = {.threads = AllowedCores()}}};
  Unsettled rest;
  CLI::App app("Serves shuffled batches of the Zarr, NumPy and Parquet data in a folder or bucket.",
               "chunkfeedd");
  app.footer(
      "Each flag may also be set in the environment, as in CHUNKFEED_MAX_STREAMS=64, or in the\n"
      "config file, as in max-streams = 64.");
  app.set_version_flag("--version", CHUNKFEED_VERSION);
  app.add_option("--root", flags.root.path, "The folder or URL to serve; required")
      ->type_name("DIR|URL");
  app.add_option("--listen", flags.daemon.listen,
                 "HOST:PORT or unix:PATH; may be repeated [127.0.0.1:7411]")
      ->type_name("ADDRESS");
  app.add_option("--config", rest.config, "A TOML file of further flags")->type_name("FILE");
  app.add_option("--private-socket", flags.private_socket)->group("");
  AddReadingFlags(app, flags, rest);
  AddAccessFlags(app, flags, rest);
  AddRemoteFlags(app, flags.root.remote);
  AddWatchingFlags(app, flags);
  try {
    app.parse(argc, argv);
    TakeEnvironment(app, flags.private_socket >= 0);
    if (!rest.config.empty()) TakeConfig(app, rest.config);
    if (flags.root.path.empty()) throw CLI::RequiredError("--root");
    SettleRoot(flags);
    SettleEngine(rest, flags);
    SettleAccess(rest.insecure, flags);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return flags;
}

}  // namespace chunkfeed::server

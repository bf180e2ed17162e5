// chunkfeed: its command line.

#include <fmt/ranges.h>
#include <CLI/CLI.hpp>

#include "client/cli/commands.h"
#include "client/cli/dataset_flags.h"
#include "client/cli/json_flags.h"
#include "client/cli/shaping_flags.h"
#include "common/size.h"
#include "common/text.h"

namespace chunkfeed::cli {
namespace {

// A wrong value is wrong usage, like a wrong flag.
const CLI::Validator kAboveZero(
    [](const std::string& text) {
      return ParseNumber<double>(text).value_or(0) > 0 ? "" : "must be a number above 0";
    },
    "");
const CLI::Validator kCount(
    [](const std::string& text) {
      return ParseNumber<uint64_t>(text) ? "" : "must be a whole number, 0 or more";
    },
    "");
const CLI::Validator kSize(
    [](const std::string& text) { return MessageOf(ParseSize(text).status()); }, "");

template <typename Choice>
void AddChoice(CLI::App& command, const char* flag, Choice& choice,
               const std::map<std::string, Choice>& names, const char* help) {
  const auto set = [&choice, names](const std::string& name) { choice = names.at(name); };
  command.add_option_function<std::string>(flag, set, help)
      ->type_name("")
      ->check(CLI::IsMember(names));
}

void AddServerOptions(CLI::App& command, Server& server) {
  const auto set = [&server](const std::vector<std::string>& addresses) {
    server.address = fmt::format("{}", fmt::join(addresses, ","));
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--server", set, "HOST:PORT or unix:PATH, or several with commas [a private daemon]")
      ->type_name("ADDRESS")
      ->allow_extra_args(false);
  command
      .add_option("--timeout", server.timeout_seconds,
                  "Seconds without progress before an error [60]")
      ->check(kAboveZero);
  command.add_option("--token", server.token,
                     "Other users can see it here; prefer $CHUNKFEED_TOKEN");
  command
      .add_option("--tls-ca", server.tls_ca,
                  "The authorities that vouch for the daemon [$CHUNKFEED_TLS_CA]")
      ->type_name("FILE");
  command
      .add_option("--tls-cert", server.tls_cert, "This client's certificate [$CHUNKFEED_TLS_CERT]")
      ->type_name("FILE");
  command.add_option("--tls-key", server.tls_key, "Its key [$CHUNKFEED_TLS_KEY]")
      ->type_name("FILE");
}

void AddStorageOptions(CLI::App& command, Location& location) {
  const auto set = [&location](const std::vector<std::string>& settings) {
    for (const std::string& setting : settings) {
      const size_t equals = setting.find('=');
      if (equals == std::string::npos)
        throw CLI::ValidationError("--storage-option", "must be KEY=VALUE");
      location.storage_options[setting.substr(0, equals)] = setting.substr(equals + 1);
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--storage-option", set,
          "For URLs, such as anon=true or region=eu-west-1; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  command
      .add_option("--allow-url", location.allow_urls,
                  "Where else redirects and references in the data may lead; may be repeated")
      ->type_name("PREFIX")
      ->allow_extra_args(false);
  command
      .add_option("--disk-cache", location.disk_cache,
                  "Keep fetched bytes there, across epochs and runs [$CHUNKFEED_DISK_CACHE]")
      ->type_name("DIR");
  command
      .add_option("--disk-cache-size", location.disk_cache_size, "Its limit [half of that disk]")
      ->type_name("SIZE")
      ->check(kSize);
  command.add_option("--revision", location.revision, "An Icechunk branch, tag or snapshot [main]")
      ->type_name("NAME");
}

CLI::App& AddCommand(CLI::App& app, const char* name, const char* help, Target& target) {
  CLI::App& command = *app.add_subcommand(name, help);
  AddServerOptions(command, target.server);
  if (command.get_name() != "get") command.add_flag("--json", target.json, "Print JSON");
  if (command.get_name() == "status") return command;
  command
      .add_option("DATASET", target.paths,
                  "A path, URL or glob, or several; local, or under the root of --server")
      ->type_name("")
      ->required(command.get_name() != "ls");
  AddDatasetFlags(command, target.options, target.ragged);
  AddStorageOptions(command, target.options);
  return command;
}

void AddReadingOptions(CLI::App& command, LoaderOptions& options) {
  command
      .add_option("--fields,--field", options.fields,
                  "Names to read, with commas [all; for probe and statistics, no coordinates]")
      ->type_name("NAMES")
      ->delimiter(',')
      ->allow_extra_args(false);
  AddChoice(command, "--missing-chunks", options.missing_chunks,
            {{"fill", MissingChunks::kFill}, {"error", MissingChunks::kError}},
            "What an absent Zarr chunk means [fill]");
}

void AddLoaderOptions(CLI::App& command, LoaderOptions& options) {
  command.add_option("--batch-size", options.batch_size, "Samples a step [32]")->check(kAboveZero);
  command.add_option("--device", options.device, "cpu, cuda or cuda:N [cpu]");
  AddChoice(command, "--decode", options.decode,
            {{"daemon", Decode::kDaemon}, {"client", Decode::kClient}},
            "Where chunks are decoded [daemon]");
  command.add_flag("--shuffle", options.shuffle, "Shuffle the samples");
  command.add_option("--seed", options.seed, "The shuffle's seed [0]")->check(kCount);
  command
      .add_option("--shuffle-buffer", options.shuffle_buffer,
                  "Decoded data to mix at one time [1GiB]")
      ->type_name("SIZE")
      ->check(kSize);
  command.add_option("--rank", options.rank, "This process's rank [$RANK, else 0]")->check(kCount);
  command
      .add_option("--world-size", options.world_size, "The number of ranks [$WORLD_SIZE, else 1]")
      ->check(kAboveZero);
  AddChoice(command, "--last-batch", options.last_batch,
            {{"keep", LastBatch::kKeep},
             {"pad", LastBatch::kPad},
             {"drop", LastBatch::kDrop},
             {"wrap", LastBatch::kWrap}},
            "What to do with an incomplete step [keep]");
  command.add_flag_callback(
      "--drop-last", [&options] { options.last_batch = LastBatch::kDrop; },
      "The same as --last-batch drop");
  command.add_option("--prefetch", options.prefetch, "Batches held ready [automatic]")
      ->check(kAboveZero);
}

void AddDrawingOptions(CLI::App& command, LoaderOptions& options) {
  command
      .add_option("--epoch-size", options.epoch_size,
                  "Samples an epoch, from an endless sequence [all]")
      ->check(kAboveZero);
  command.add_option("--weights", options.weights, "Each dataset's share of those, with commas")
      ->type_name("NUMBERS")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--flip", "Reverse half of the samples along each; with commas")
      ->type_name("DIMS")
      ->delimiter(',')
      ->take_all()
      ->each([&options](const std::string& text) { options.flip.push_back(ParseDimension(text)); });
  AddChoice(command, "--labels", options.labels, {{"folder", Labels::kFolder}},
            "Add a label, from each file's top folder");
}

void AddShapingFlag(CLI::App& command, const ShapingFlag& flag, LoaderOptions& options) {
  const auto set = [&flag, &options](const CLI::results_t& texts) {
    try {
      for (const std::string& text : texts) SetShapingFlag(flag, text, options);
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError(flag.name, error.what());
    }
    return true;
  };
  command.add_option(flag.name, set, flag.help)->type_name(flag.form)->take_all();
}

void AddMaskingFlag(CLI::App& command, LoaderOptions& options) {
  command.add_flag_function(
      "--mask-and-scale,!--no-mask-and-scale",
      [&options](int64_t count) { options.mask_and_scale = count > 0; },
      "Whether to apply CF attributes such as scale_factor");
}

void AddShapingOptions(CLI::App& command, LoaderOptions& options) {
  for (const ShapingFlag& flag : ShapingFlags()) AddShapingFlag(command, flag, options);
  AddChoice(command, "--edges", options.edges,
            {{"drop", Edges::kDrop}, {"shift", Edges::kShift}, {"pad", Edges::kPad}},
            "What follows the last whole window [drop]");
  command.add_flag("--origins", options.origins, "Add where each window lies");
  command
      .add_option("--outputs",
                  R"(Arrays to form, such as {"x": {"fields": ["t", "z"], "channels": ["level"]}})")
      ->type_name("JSON")
      ->each([&options](const std::string& text) {
        try {
          options.outputs = ParseOutputs(text);
        } catch (const std::invalid_argument& error) {
          throw CLI::ValidationError(error.what());
        }
      });
  AddMaskingFlag(command, options);
}

void AddStatisticsOptions(CLI::App& command, LoaderOptions& options, std::vector<Dimension>& keep) {
  command.add_option("--keep", "Dimensions that are not reduced, with commas")
      ->type_name("DIMS")
      ->delimiter(',')
      ->take_all()
      ->each([&keep](const std::string& text) { keep.push_back(ParseDimension(text)); });
  for (const ShapingFlag& flag : ShapingFlags()) {
    for (const std::string_view name : {"--select", "--sel", "--periodic", "--fill-nulls"}) {
      if (flag.name == name) AddShapingFlag(command, flag, options);
    }
  }
  AddMaskingFlag(command, options);
}

int Run(int argc, char** argv) {
  CLI::App app("Looks at, fetches, checks and times array datasets.", "chunkfeed");
  app.set_version_flag("--version", CHUNKFEED_VERSION);
  app.require_subcommand(0, 1);
  Target target;

  const CLI::App& ls = AddCommand(app, "ls", "List datasets, or one dataset's fields", target);

  CLI::App& get =
      AddCommand(app, "get", "Save one field, whole and as stored, as a .npy file", target);
  LoaderOptions options{.batch_size = 32};
  std::string field;
  std::string output;
  get.add_option("--field", field, "The field, if there are several")->type_name("NAME");
  get.add_option("-o,--output", output, "The file to write")->type_name("FILE.npy")->required();
  for (const ShapingFlag& flag : ShapingFlags()) {
    if (flag.name == std::string_view("--fill-nulls")) AddShapingFlag(get, flag, options);
  }

  CLI::App& probe =
      AddCommand(app, "probe", "Stream batches; report the rate and what limits it", target);
  ProbeLimits limits;
  AddReadingOptions(probe, options);
  AddLoaderOptions(probe, options);
  AddDrawingOptions(probe, options);
  AddShapingOptions(probe, options);
  const CLI::Option* epochs =
      probe
          .add_option("--epochs", limits.epochs, "Stop after so many epochs [1, without --seconds]")
          ->check(kAboveZero);
  probe.add_option("--seconds", limits.seconds, "Stop after so long")->check(kAboveZero);

  CLI::App& verify =
      AddCommand(app, "verify", "Decode everything; name each damaged or missing chunk", target);
  AddReadingOptions(verify, options);

  CLI::App& statistics =
      AddCommand(app, "statistics", "Find each field's mean, deviation and extremes", target);
  std::vector<Dimension> keep;
  AddReadingOptions(statistics, options);
  AddStatisticsOptions(statistics, options, keep);

  const CLI::App& status =
      AddCommand(app, "status", "Show daemons' streams, cache and rates", target);

  try {
    app.parse(argc, argv);
    if (options.rank.value_or(0) >= options.world_size.value_or(INT64_MAX)) {
      throw CLI::ValidationError("--rank", "must be less than --world-size");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  options.ragged = target.ragged;
  target.options.is_list = !options.weights.empty();
  if (limits.seconds && epochs->count() == 0) limits.epochs = INT64_MAX;
  if (ls) {
    Ls(target);
  } else if (get) {
    Get(target, field, options.fill_nulls, output);
  } else if (verify) {
    Verify(target, options);
  } else if (statistics) {
    ShowStatistics(target, std::move(options), std::move(keep));
  } else if (status) {
    Status(target);
  } else if (probe) {
    Probe(target, std::move(options), limits);
  } else {
    std::fputs(app.help().c_str(), stderr);
    return 2;
  }
  if (std::fflush(stdout) != 0)
    throw Error("cannot write the output: " + MessageOf(SystemError(errno)));
  return 0;
}

}  // namespace
}  // namespace chunkfeed::cli

int main(int argc, char** argv) {
  try {
    return chunkfeed::cli::Run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "chunkfeed: %s\n", error.what());
    return 1;
  }
}

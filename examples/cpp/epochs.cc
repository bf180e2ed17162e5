// Streams three shuffled epochs: epochs DATASET [SERVER]

#include <chunkfeed/loader.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: epochs DATASET [SERVER]");
  chunkfeed::Loader loader(
      argv[1], {.server = {argc > 2 ? argv[2] : ""}, .batch_size = 64, .shuffle = true});
  for (int epoch = 0; epoch < 3; ++epoch) {
    int64_t samples = 0;
    size_t bytes = 0;
    for (const chunkfeed::Batch& batch : loader) {
      samples += batch.size();
      bytes += batch.arrays()[0].bytes;  // or, by name and type: batch["u"].values<float>()
    }
    std::cout << "epoch " << epoch << ": " << samples << " samples, " << bytes << " bytes\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

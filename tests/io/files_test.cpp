#include "io/files.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/progress.hpp"
#include "io/output_folder.hpp"
#include "scratch.hpp"

namespace onnxfit {
namespace {

namespace fs = std::filesystem;
using test::fails_with;

class Files : public test::Scratch {
 protected:
  [[nodiscard]] std::string read(const std::string& name) const { return std::string(as_text(map_file(at(name)))); }
  [[nodiscard]] auto entries(const std::string& name) const {
    return std::distance(fs::directory_iterator(at(name)), {});
  }

  static void fill(const OutputFolder& folder, const std::string& model) {
    write_file(folder.file("model.onnx"), model);
    write_file(folder.file("code/net.hpp"), "code");
    write_file(folder.file("plan.json"),
               R"({"format": 1, "model": "model.onnx", "stages": [], "files": ["code/net.hpp"]})");
  }

  static void write_result(const std::string& path, const std::string& model) {
    OutputFolder folder(path, {});
    fill(folder, model);
    folder.commit();
  }
};

TEST_F(Files, AFileIsReplacedOnlyOnCommit) {
  write_file(at("a"), "old");
  NewFile(at("a")).write(std::string(1 << 20, 'x'));
  EXPECT_EQ(read("a"), "old");
  EXPECT_EQ(entries(""), 1);
  EXPECT_TRUE(fails_with("cannot write", [&] { write_file(at("no/such/folder"), "x"); }));
}

TEST_F(Files, NamesStayInsideTheirFolder) {
  fs::create_directories(at("in/sub"));
  write_file(at("in/sub/a"), "");
  write_file(at("inner"), "");
  fs::create_symlink("../inner", at("in/link"));
  EXPECT_EQ(resolve_inside(at("in"), "sub/../sub/a"), fs::canonical(at("in/sub/a")));
  for (const std::string& name :
       {std::string("../inner"), at("inner"), std::string("link"), std::string("sub/../../inner")}) {
    EXPECT_TRUE(fails_with("outside", [&] { resolve_inside(at("in"), name); })) << name;
  }
}

TEST_F(Files, AnEarlierResultIsReplacedWhole) {
  write_result(at("a/b/out/"), "first");
  write_result(at("a/b/out"), "second");
  EXPECT_EQ(read("a/b/out/model.onnx"), "second");
  EXPECT_EQ(entries("a/b"), 1);
  EXPECT_EQ(entries(""), 1);
}

TEST_F(Files, TheWorkingDirectoryIsFilledInPlace) {
  const fs::path before = fs::current_path();
  fs::current_path(at(""));
  write_result(".", "first");
  write_result(".", "second");
  EXPECT_EQ(as_text(map_file("model.onnx")), "second");
  fs::current_path(before);
  EXPECT_EQ(entries(""), 3);
}

TEST_F(Files, AFolderWithOtherFilesOrTheInputIsKept) {
  write_result(at("out"), "first");
  EXPECT_TRUE(fails_with("holds the input", [&] { OutputFolder(at("out"), {at("out/../out/model.onnx")}); }));
  for (const char* name : {"notes.txt", "code/mine.cpp"}) {
    write_file(at("out/") + name, "");
    EXPECT_TRUE(fails_with(name, [&] { write_result(at("out"), "second"); }));
    fs::remove(at("out/") + name);
  }
  write_file(at("out/plan.json"), R"({"holiday": "June"})");
  EXPECT_TRUE(fails_with("plan.json", [&] { write_result(at("out"), "second"); }));
  EXPECT_TRUE(fails_with("not a folder", [&] { write_result(at("out/model.onnx"), "second"); }));
  EXPECT_EQ(read("out/model.onnx"), "first");
}

TEST_F(Files, AnInterruptLeavesTheEarlierResult) {
  write_result(at("out"), "first");
  {
    OutputFolder folder(at("out"), {});
    fill(folder, "second");
    const Watcher watcher([](std::string_view) {}, [] { return true; });
    EXPECT_THROW(folder.commit(), Interrupted);
  }
  EXPECT_EQ(read("out/model.onnx"), "first");
  EXPECT_EQ(entries(""), 1);
}

TEST_F(Files, AKillLeavesTheEarlierResultAndTheNextRunTidiesUp) {
  write_result(at("out"), "first");
  const pid_t child = fork();
  if (child == 0) {
    const OutputFolder folder(at("out"), {});
    fill(folder, "second");
    raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  EXPECT_EQ(read("out/model.onnx"), "first");
  EXPECT_EQ(entries(""), 2);
  write_result(at("out"), "third");
  EXPECT_EQ(entries(""), 1);
}

}  // namespace
}  // namespace onnxfit

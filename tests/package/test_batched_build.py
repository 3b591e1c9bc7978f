"""A private name may repeat in another source of its target."""

import subprocess

import pytest

PAIRS = {
    "function": ("int own() { return 1; }", "int own() { return 2; }", "own()"),
    "overload": ("int own(int) { return 1; }", "[[gnu::noinline]] int own(long) { return 2; }", "own(0)"),
    "constant": ("constexpr int kOwn[] = {1};", "constexpr int kOwn[]{2};", "kOwn[0]"),
    "type": ("struct Own {\n  int x = 1;\n};", "class Own final {\n public:\n  int x = 2;\n};", "Own().x"),
}


@pytest.mark.parametrize("kind", PAIRS)
def test_each_source_keeps_its_own(root, tmp_path, kind):
    *declarations, use = PAIRS[kind]
    for name, declaration in zip("ab", declarations, strict=True):
        source = f"namespace {{\n{declaration}\n}}  // namespace\n\nint {name}() {{ return {use}; }}\n"
        (tmp_path / f"{name}.cpp").write_text(source)
    (tmp_path / "main.cpp").write_text("int a();\nint b();\nint main() { return 10 * a() + b(); }\n")
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.22)
        project(clash CXX)
        set(CMAKE_UNITY_BUILD ON)
        include([==[{root}/cmake/batches.cmake]==])
        add_executable(clash a.cpp b.cpp main.cpp)
        memgrid_separate_clashes(${{PROJECT_SOURCE_DIR}})"""
    )
    subprocess.run("cmake -S . -B build -G Ninja && cmake --build build", shell=True, cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "build/clash"]).returncode == 12
    assert [file.name for file in (tmp_path / "build").rglob("*.cpp.o")] == ["b.cpp.o"], "the others stay in one batch"

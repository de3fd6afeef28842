# ./dev lint [FILE...]
cd "$root"
paths=("$@")

# files PATTERN: the selected files that match, separated by NULs.
files() {
  git ls-files -z --cached --others --exclude-standard -- "${paths[@]}" | { grep -zE "$1" || true; }
}

files '\.(cpp|hpp)$' | xargs -0 -r clang-format --dry-run --Werror
files '\.pyi?$' | xargs -0 -r ruff format --check --quiet
files '\.pyi?$' | xargs -0 -r ruff check --quiet
files '^(python|bench|tools|examples)/.*\.pyi?$' | xargs -0 -r mypy --no-error-summary
files '\.(js|css)$' | xargs -0 -r biome check --error-on-warnings >/dev/null

# clang-tidy cannot read the compiler's precompiled headers, and needs a command for each file.
build=$build/lint
configure "$build" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DONNXFIT_UNITY=OFF
build schemas
# Those for cross builds have no compile command here.
files '\.cpp$' | { grep -zvE '^(src/platform/windows|tools/cross)/' || true; } |
  xargs -0 -r -n 1 -P "$(getconf _NPROCESSORS_ONLN)" clang-tidy -p "$build" --quiet \
  --extra-arg=--config="$env/bin/$("$CXX" -dumpmachine)-clang++.cfg"
echo "The linters found nothing."

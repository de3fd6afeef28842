# ./dev lint [FILE...]
cd "$root"
configure "$build"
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

# clang-tidy does not find GCC's standard library or the environment's headers by itself.
includes=$("$CXX" -E -x c++ -v /dev/null 2>&1 | sed -n 's|^ \(/.*/c++.*\)$|--extra-arg=-isystem\1|p')
mapfile -t includes <<<"$includes"
files '\.cpp$' | xargs -0 -r -n 1 -P "$(getconf _NPROCESSORS_ONLN)" clang-tidy -p "$build" --quiet \
  --extra-arg=-nostdinc++ --extra-arg=--sysroot="$("$CXX" -print-sysroot)" "${includes[@]}" \
  --extra-arg=-isystem"$env/include"
echo "The linters found nothing."

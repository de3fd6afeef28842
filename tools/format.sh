# ./dev format [FILE...]
cd "$root"
git ls-files -z --cached --others --exclude-standard -- "$@" | { grep -zE '\.(cpp|hpp)$' || true; } |
  xargs -0 -r clang-format -i
git ls-files -z --cached --others --exclude-standard -- "$@" | { grep -zE '\.pyi?$' || true; } |
  xargs -0 -r ruff format --quiet
git ls-files -z --cached --others --exclude-standard -- "$@" | { grep -zE '\.(js|css)$' || true; } |
  xargs -0 -r biome check --write --linter-enabled=false >/dev/null

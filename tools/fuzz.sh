# ./dev fuzz [SECONDS [NAME [LIBFUZZER_FLAG...]]]
cd "$root"
seconds=${1:-600}
names=(arrays model plan profile)
[ $# -lt 2 ] || names=("$2")
build onnxfit_command
python tests/fuzz/make_seeds.py "$build/fuzz/seeds"

create_environment "$root/.env-fuzz" tools/fuzz-environment.yml
build=$build/fuzz
# GCC built protobuf, whose symbols newer versions of Clang spell differently.
configure "$build" -DONNXFIT_TESTS=OFF -DONNXFIT_FUZZ=ON -DCMAKE_CXX_COMPILER="$root/.env-fuzz/bin/clang++" \
  -DCMAKE_CXX_FLAGS=-fclang-abi-compat=17
build "${names[@]/%/_fuzzer}"

export LD_LIBRARY_PATH=$build/lib:$env/lib PATH=$PATH:$root/.env-fuzz/bin UBSAN_OPTIONS=print_stacktrace=1
cd "$build"
for name in "${names[@]}"; do
  mkdir -p "corpus/$name" findings
  "bin/${name}_fuzzer" -max_total_time="$seconds" -max_len=4096 -timeout=10 -malloc_limit_mb=256 -print_final_stats=1 \
    -artifact_prefix="$build/findings/$name-" "${@:3}" "corpus/$name" "seeds/$name"
done
echo "The fuzzers found nothing."

# ./dev bench FOLDER [PART...]
if [ ! -d "${1:-}" ]; then
  echo "usage: ./dev bench FOLDER [peers] [latency] [node_scale] [large_weights]" >&2
  exit 2
fi
folder=$1
shift
[ $# -gt 0 ] || set -- peers latency node_scale large_weights
build
peers=$root/.env-bench
create_environment "$peers" "$root/bench/environment.yml"
for part in "$@"; do
  case $part in
    peers | latency) models=("$folder") ;;
    *) models=() ;;
  esac
  PATH=$peers/bin:$PATH python "$root/bench/$part.py" "${models[@]}"
done

#!/usr/bin/env bash
# Capture, export and analyse in one step.
set -euo pipefail

usage() {
  cat <<'EOF'
Usage: auto_profile.sh [--mode GOAL] [-o NAME] [collect_profile options] -- PROGRAM [ARGS...]

  --mode GOAL   trace, survey, triage (default), diagnosis, memory, latency, source, timeline, auto or full
  -o NAME       leaves ncu_reports/NAME.ncu-rep, its exports and NAME.analysis.md

Other options, such as --kernel-regex and --dry-run, go to `ncu-mcp collect_profile`.
EOF
}

options=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
  case $1 in
    -h | --help) usage; exit 0 ;;
    --mode) options+=(--goal) ;;
    --mode=*) options+=(--goal "${1#*=}") ;;
    -o | --output) options+=(--name) ;;
    *) options+=("$1") ;;
  esac
  shift
done
if [ $# -lt 2 ]; then
  usage >&2
  exit 2
fi

# Status 3 is a report that lacks some metrics, which is still worth analysing.
status=0
capture=$(ncu-mcp collect_profile ${options[@]+"${options[@]}"} --format json "$@") || status=$?
[ "$status" = 0 ] || [ "$status" = 3 ] || exit "$status"

report=$(python3 -c '
import json, shlex, sys
capture = json.load(sys.stdin)
notes = [shlex.join(capture["argv"]), *capture["warnings"], *capture["files"].values()]
print(*notes, *(f"Not collected: {name}" for name in capture["missing"]), sep="\n", file=sys.stderr)
print(capture["report"] or "")
' <<<"$capture")

if [ -n "$report" ]; then
  # After autotuning the report has a launch of each candidate, and `auto` names the winner.
  launch=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["launch"])' <<<"$capture")
  stem=${report%.trace.npz}
  analysis=${stem%.ncu-rep}.analysis.md
  python3 "$(dirname "$0")/ncu_analyzer.py" --import "$report" --launch "${launch#None}" -o "$analysis"
  cat "$analysis"
fi
exit "$status"

#!/usr/bin/env bash
# Shows that the random programs can fail, by breaking the engine in several ways.
# The planner's verifier and the validation layer are off, so that only a wrong
# number can give a fault away. The sources are not touched.
set -euo pipefail
cd "$(dirname "$0")/../../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# caught WHAT DEVICE FILE OLD NEW [FLAGS] runs the programs with OLD replaced by NEW in FILE.
caught() {
	local source
	source=$(<"$3")
	[[ $source == *"$4"* ]] || { echo "$3 no longer has: $4"; exit 1; }
	echo "${source/"$4"/"$5"}" >"$work/mutant.go"
	echo "{\"Replace\": {\"$PWD/$3\": \"$work/mutant.go\"}}" >"$work/overlay.json"
	REPRISE_VULKAN_VALIDATE=0 go test -overlay "$work/overlay.json" -vet off ./internal/test/programs \
		-run "Agree/$2" -programs 2000 -failures 1 -unverified "${@:6}" >"$work/log" 2>&1 || true
	grep -q 'element [0-9]* is' "$work/log" || { cat "$work/log"; echo "not caught: $1"; exit 1; }
	echo "$1: caught by $(grep -o -m 1 'program [0-9]*' "$work/log")"
}

caught "fusing kernels that read other elements than were written" cpu graph/merge.go \
	'!loadsElement(&v, stores[at].Access)' 'false'
caught "no barrier between a read and a later write" vulkan backend/vulkan/hazard.go \
	'max(level, used.highest(a.interval))' 'max(level, written.highest(a.interval))'
caught "reusing a temporary's memory one step early" cpu graph/pack.go \
	'b.first <= c.last && c.first <= b.last' 'b.first < c.last && c.first < b.last'
caught "a soft cap that is a thousandth too high" cpu backend/cpu/internal/kernels/attention_scores.go \
	'MulScalar(scores, tanhs, s.SoftCap)' 'MulScalar(scores, tanhs, s.SoftCap*1.001)' -onemode
caught "Winograd's weights read one place late in a later block of channels" cpu backend/cpu/internal/kernels/conv_winograd.go \
	'weights[from*9:], g.In*9' 'weights[from*9-min(from, 1):], g.In*9' -onemode -large
caught "Q4_K's offsets with the multiples of its scales" vulkan vkshaders/dequantize_run.go \
	'signedByte(multiples(groups), g)' 'signedByte(scales, g)' -onemode -statements 3

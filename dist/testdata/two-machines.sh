#!/bin/bash
# Stands in for mpiexec, and deals the ranks out between two new network namespaces,
# which have host names of their own and are joined by a veth pair. It needs Linux, iproute2
# and Open MPI, and changes nothing outside its namespaces.
#
#   [LINK_RATE=100mbit] two-machines.sh -n 2 PROGRAM ARGS...
#
# At the end it prints how many bytes the first machine sent.
set -eu
self=$(realpath "$0")

case $1 in
--inside)
	shift
	mount -t tmpfs none /run
	ip netns add m1
	ip netns add m2
	ip link add wire netns m1 type veth peer name wire netns m2
	for i in 1 2; do
		ip -n m$i address add 192.0.2.$i/24 dev wire
		ip -n m$i link set lo up
		ip -n m$i link set wire up
		if [ -n "${LINK_RATE:-}" ]; then
			tc -n m$i qdisc add dev wire root tbf rate "$LINK_RATE" burst 64kb latency 200ms
		fi
	done
	sleep 1 # a link takes a moment to come up
	ip netns exec m1 "$(command -v mpiexec.openmpi || echo mpiexec)" --allow-run-as-root \
		--mca plm_rsh_agent "$self --shell" --host 192.0.2.1:4,192.0.2.2:4 --map-by node --bind-to none "$@"
	echo "sent $(ip netns exec m1 cat /sys/class/net/wire/statistics/tx_bytes) bytes" >&2
	;;
--shell) # in place of ssh: HOST COMMAND...
	machine=m${2##*.}
	shift 2
	exec ip netns exec "$machine" unshare --uts sh -c "hostname $machine; $*"
	;;
*)
	exec unshare --map-root-user --net --mount "$self" --inside "$@"
	;;
esac

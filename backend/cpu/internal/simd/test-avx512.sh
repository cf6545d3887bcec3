#!/bin/bash
# Runs a package's tests on a Skylake-X that Bochs emulates, for machines
# without AVX-512. It takes a few minutes.
#
# Usage: test-avx512.sh VMLINUZ [PACKAGE [-test.FLAG...]]
#
# PACKAGE is a folder, by default this one. It is built with the tag novulkan.
# VMLINUZ is an x86-64 Linux kernel, such as Debian's linux-image-cloud-amd64.
# The Debian packages bochs, bochs-term, bochsbios, vgabios, busybox-static,
# cpio, genisoimage, isolinux and syslinux-common provide the rest.
set -euo pipefail

kernel=$(realpath "${1:?usage: test-avx512.sh VMLINUZ [PACKAGE [-test.FLAG...]]}")
simd=$(dirname "$0")
package=${2:-$simd}
flags=("${@:3}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/root" "$work/iso"
export CGO_ENABLED=0 GOOS=linux GOARCH=amd64
go test -C "$simd" -vet off -c -o "$work/root/simd.test"
go test -C "$package" -vet off -tags novulkan -c -o "$work/root/package.test"
[ ! -d "$package/testdata" ] || cp -r "$package/testdata" "$work/root"
cd "$work"

# Bochs 2.7 does not break ties to even in VCVTPS2PH. The test of that fails
# there with AVX2 too, although it passes on a processor, and so does any exact
# check of a float16 sum. The subtests of the other instruction sets need no emulator.
cp /bin/busybox root
cat >root/init <<END
#!/busybox sh
/simd.test -simd=avx512 -test.run=BestInstructionSet -test.v &&
	/package.test -test.skip='NarrowBreaksTies/^float16|./^(avx2|go)\$' ${flags[*]@Q} && echo succeeded
/busybox sleep 1
/busybox poweroff -f
END
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >iso/initrd

cp "$kernel" iso/vmlinuz
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso
echo 'default vmlinuz initrd=initrd console=ttyS0,115200 quiet mitigations=off cryptomgr.notests' \
	'clearcpuid=xsaves,xsavec,fsrm,pku' >iso/isolinux.cfg
genisoimage -quiet -o boot.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table iso

# Its Ice Lake would add VNNI, but Go programs crash there.
cat >bochsrc <<'END'
megs: 1024
cpu: model=corei7_skylake_x, ips=200000000
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.txt
display_library: term
speaker: enabled=0
sound: driver=dummy
log: bochs.log
END
echo continue >commands

# Bochs wants a terminal, and counts switching off as a failure.
TERM=xterm script -qc 'timeout --foreground -s KILL 900 bochs -q -f bochsrc -rc commands' /dev/null </dev/null >/dev/null
cat console.txt
grep -q ^succeeded console.txt

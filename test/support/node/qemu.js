import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { findProgram, scratch, start, write } from '../processes.js';
import { cachePath } from './cache.js';

const KERNEL_ARGUMENTS = [
  'root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0',
  // QEMU translates a program anew for each address that it is loaded at, and its other clocks are slow to read.
  'norandmaps tsc=reliable',
  'mitigations=off init_on_alloc=0 audit=0 apparmor=0 preempt=none',
];

/** Packs `files`, which maps names to contents, and gives the path of the tar file. */
export function pack(files) {
  const folder = scratch();
  for (const [name, content] of Object.entries(files)) write(folder, name, content);
  const archive = join(scratch(), 'files.tar');
  execFileSync('tar', ['-cf', archive, '-C', folder, ...Object.keys(files)]);
  return archive;
}

/** Boots from the drive `disk`, and runs the `init.sh` of `files` in /run/node. The console is the program's stdout. */
export function boot(disk, files, ...more) {
  const options = [
    // Emulation works everywhere. Inside another virtual machine, KVM may open and then hang.
    ['-accel', 'tcg'],
    // With two CPUs, QEMU 7.2 was seen to lock the guest up.
    ['-smp', '1', '-m', '6G'],
    // It has instructions for AES.
    ['-cpu', 'Westmere'],
    ['-nodefaults', '-no-reboot', '-display', 'none', '-serial', 'stdio'],
    ['-kernel', cachePath('guest/vmlinuz'), '-initrd', cachePath('guest/initrd.img')],
    ['-append', KERNEL_ARGUMENTS.join(' ')],
    ['-drive', `${disk},if=virtio`],
    ['-drive', `file=${pack(files)},format=raw,if=virtio`],
  ];
  return start(findProgram('qemu-system-x86_64'), [...options.flat(), ...more]);
}

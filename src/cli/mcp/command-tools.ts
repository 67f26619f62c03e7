import { z } from 'zod';
import type { Client } from '../../client/client.js';
import type { InstanceRef } from '../../client/rest-client.js';
import { cutToBytes } from '../../support/text.js';
import { MAX_BYTES, showOutput, Tail, toWholeCharacter } from './output.js';
import { argvOf, commandInput, endingOf } from './run-tool.js';
import { CHANGES, READS, RUNS, type Tool, tool, WAIT_SECONDS } from './tool.js';

const MAX_ARGV_BYTES = 300;
const id = z.string().min(1).describe('From start_command or list_commands.');

/** For commands that live in the agent, and so outlast a call and this server. */
export function commandTools(client: Client, ref: InstanceRef): Tool[] {
  return [
    tool(
      'start_command',
      {
        title: 'Start a long command',
        description:
          'Starts a command in the background, such as a server or a long build, and gives its id at once. It runs on after this call and this session. Follow it with read_command, and end it with stop_command.',
        annotations: RUNS,
        input: commandInput,
      },
      async ({ workdir, ...given }, signal) => {
        const warnings: string[] = [];
        const onWarning = (warning: string): number => warnings.push(warning);
        const command = await client.startCommand(ref, argvOf(given), { workdir, onWarning, signal });
        return { head: [`Started the command with id ${command.id}`, ...warnings] };
      },
    ),

    tool(
      'read_command',
      {
        title: "Read a long command's output",
        description: `Says whether a command from start_command is still running or how it ended, and gives the last ${MAX_BYTES / 1024} KiB of its stdout and stderr.`,
        annotations: READS,
        input: {
          id,
          from: z
            .int()
            .min(0)
            .default(0)
            .describe('To get only new output: what the last read gave as from.'),
          waitSeconds: z
            .int()
            .min(0)
            .max(WAIT_SECONDS)
            .default(0)
            .describe('First wait up to this long for the command to end.'),
        },
      },
      async ({ id, from, waitSeconds }, signal) => {
        const read = await client.readOutput(ref, id, { from, waitSeconds, maxBytes: MAX_BYTES, signal });
        const isRunning = read.command.state === 'running';
        const bytes = isRunning ? toWholeCharacter(read.output) : read.output;
        const next = read.next - (read.output.length - bytes.length);
        const { notes, body } = showOutput({ bytes, cutBytes: read.missedBytes });
        const more = isRunning && `For what it prints next, read with from=${next}`;
        return { head: [endingOf(read.command), more, ...notes], body };
      },
    ),

    tool(
      'stop_command',
      {
        title: 'Stop a long command',
        description: 'Ends a command from start_command. Its output can still be read for a while.',
        annotations: { ...CHANGES, idempotentHint: true },
        input: { id },
      },
      async ({ id }, signal) => ({ head: [endingOf(await client.killCommand(ref, id, { signal }))] }),
    ),

    tool(
      'list_commands',
      {
        title: 'List long commands',
        description:
          'Lists your commands, running and lately ended, with the id, start, state and argv of each.',
        annotations: READS,
        input: {},
      },
      async (_input, signal) => {
        const commands = await client.listCommands(ref, { signal });
        const lines = new Tail();
        // Those that run come last, where nothing is cut.
        commands.sort((a, b) => Number(a.state === 'running') - Number(b.state === 'running'));
        for (const command of commands) {
          const argv = JSON.stringify(command.argv);
          const start = cutToBytes(argv, MAX_ARGV_BYTES);
          const shown = start === argv ? argv : `${start} [cut]`;
          lines.add(`${command.id}\t${command.startedAt}\t${endingOf(command)}\t${shown}\n`);
        }
        const { notes, body } = showOutput(lines);
        return { head: [`Commands: ${commands.length}`, ...notes], body };
      },
    ),
  ];
}

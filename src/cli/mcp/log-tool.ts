import { z } from 'zod';
import type { Client } from '../../client/client.js';
import type { InstanceRef } from '../../client/rest-client.js';
import { MAX_BYTES, showOutput, Tail } from './output.js';
import { failure, READS, type Result, type Tool, timeLimit, tool, WAIT_SECONDS } from './tool.js';

export function logTool(client: Client, ref: InstanceRef): Tool {
  return tool(
    'read_log',
    {
      title: 'Read the log',
      description: `Gives the end of what the workload's app has printed, up to ${MAX_BYTES / 1024} KiB. The output of your own commands is not in it.`,
      annotations: READS,
      input: {
        lines: z.int().min(1).max(10_000).default(100).describe('How many lines from the end.'),
        previous: z
          .boolean()
          .default(false)
          .describe(
            "After a container has crashed: the log of its last run. Only Kubernetes' Pods have one.",
          ),
      },
    },
    async ({ lines: tailLines, previous }, canceled) => {
      const limit = timeLimit(WAIT_SECONDS, canceled);
      const log = new Tail();
      const warnings: string[] = [];
      const onWarning = (warning: string): number => warnings.push(warning);
      let result: Result = { head: ['The end of the log.'] };
      limit.start();
      try {
        for await (const chunk of client.logs(ref, { tailLines, previous, onWarning, signal: limit.signal }))
          log.add(chunk);
        if (log.bytes.length === 0) result = { head: ['The log is empty.'] };
      } catch (error) {
        result = failure(limit.hasExpired() ? `the log had not ended after ${WAIT_SECONDS} s` : error);
      } finally {
        limit.clear();
      }
      const { notes, body } = showOutput(log);
      return { ...result, head: [...result.head, ...warnings, ...notes], body };
    },
  );
}

import { allVerbs } from '../../contract/contract.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Core } from '../../core/core.js';
import type { DecisionContext } from '../../core/decision/context.js';
import { EXEC_PROTOCOLS, type ExecQuery, formatExecQuery } from '../../protocol/channels.js';
import type { CommandRunner } from '../exec/index.js';
import { chooseContainer } from './choose.js';
import { confirmPod, openChannels } from './kubelet.js';
import type { ContainerRoute } from './log.js';
import { type AllowedVerb, checkBaseline, notRunning, pickPod, routeToKubelet } from './route.js';
import { whyNotRunning } from './status.js';

/** A container runtime's own words hold the ids of containers and the paths of the node. */
const CAUSES: readonly (readonly [RegExp, string])[] = [
  [/executable file .*not found|no such file or directory/i, 'the container has no such program'],
  [/permission denied|exec format error|is a directory/i, 'the container cannot run that program'],
  [
    /container not found|not (?:created or )?running|CONTAINER_EXITED|stopped/i,
    'the container is not running',
  ],
  [/dialing backend|dial tcp|connection re|timeout|EOF/i, "the Pod's node gave no answer"],
];

export async function routeToExec(allowed: AllowedVerb, context: DecisionContext): Promise<ContainerRoute> {
  const { contract } = allowed.instance;
  // The state in which a Template's agent may run commands holds for its other containers too.
  if (allVerbs(contract).some(([, verb]) => verb.type === 'exec' && !verb.isOfPods))
    contract.checkReady?.(allowed.object);
  const picked = await pickPod(allowed, context);
  const { pod } = picked;
  const container = chooseContainer(pod, allowed.request.scope.pod?.container);
  // A Pod that is only starting may have an init container that fails the standard, and has yet to finish.
  const isInitializing = pod.phase === 'Pending' && container.now?.state !== 'running';
  if (!isInitializing) checkBaseline(pod);
  if (container.now?.state !== 'running') {
    const subject = `container "${container.name}" in pod "${pod.name}"`;
    throw notRunning(pod, `${subject} is not running: ${whyNotRunning(pod, container)}`);
  }
  return {
    container: container.name,
    ...(await routeToKubelet(allowed, picked, 'exec', container.name, context)),
  };
}

/** Runs commands by `pods/exec`. */
export function kubeletRunner(target: ContainerRoute, core: Core): CommandRunner {
  return {
    async open(call: Call, command: ExecQuery) {
      if ((command.workdir ?? '.') !== '.')
        throw new Refusal(
          400,
          'parse',
          "workdir needs the agent; a command starts in its container's own directory",
        );
      checkBaseline(await confirmPod(call, target, core));
      // Nothing can take a command back, so none starts for a caller who has left.
      if (!call.isOpen) throw new Refusal(400, 'relay', 'the caller has left');
      const streams = `&stdout=true&stderr=${!command.tty}&container=${target.container}`;
      const query = formatExecQuery({ ...command, workdir: undefined }) + streams;
      return openChannels(call, target, query, EXEC_PROTOCOLS[0], core);
    },
    explain: (failure) =>
      CAUSES.find(([pattern]) => pattern.test(failure))?.[1] ??
      "the container's runtime could not run the command",
    onCut: 'the command may still be running in the container, since only the agent can end one',
  };
}

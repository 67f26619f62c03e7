import type { ServiceVerb } from '../../contract/contract.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import type { Core } from '../../core/core.js';
import { Forward, type Forwarding } from '../../core/relay/forward.js';
import { replicaHeaders, warning } from '../../core/relay/notices.js';
import type { Route } from '../../core/transport/route.js';
import type { HeaderList, RawHeaders } from '../../http/message.js';
import { isTrue } from '../../protocol/channels.js';
import { LOG_OPTIONS, LOG_OPTIONS_HEADER } from '../../protocol/log-options.js';
import { clock } from '../../support/clock.js';

const FLAGS = ['follow', 'timestamps'];
const NUMBERS = ['tailLines', 'sinceSeconds', 'limitBytes'];
/** A cut drops what is still unsent. */
const LAST_LINE_MS = 100;

export const PLAIN_TEXT = [
  'Content-Type',
  'text/plain',
  'X-Content-Type-Options',
  'nosniff',
  'Cache-Control',
  'no-store',
];

/** The plan of a verb `log`, as `kubectl logs` needs it: plain text, with none of the workload's headers. */
export function forKubectlLogs(plan: Plan, core: Core): Plan {
  const { verb, route } = plan;
  if (verb?.type !== 'http' || !route) return plan;
  return {
    ...plan,
    async serve(call, caller) {
      if (verb.isOfPods) await plan.serve(call, caller);
      else serveLog(call, verb, route, core);
      if (call.upstream) call.upstream.interrupt = (cause) => cutLog(call, cause);
    },
  };
}

function serveLog(call: Call, verb: ServiceVerb, route: Route, { client, config }: Core): void {
  const query = new URLSearchParams(call.objectAddress.query);
  if (isTrue(query.get('previous'))) {
    const cause = "this one goes on across restarts of the workload's command";
    throw new Refusal(400, 'parse', `there is no previous log: ${cause}`);
  }
  const options = logOptionsIn(query);
  const forwarding: Forwarding = {
    route,
    target: options.size > 0 ? `${verb.upstreamPath}?${options}` : verb.upstreamPath,
    headers: call.entry.headers.request(call),
    isStream: call.hasNoDeadline,
    timeoutSeconds: call.hasNoDeadline ? undefined : config.timeoutSeconds,
    // kubectl would take the workload's 401 or 404 to be about the caller or the Pod.
    refusalFor: ({ status }) =>
      status === 200
        ? undefined
        : new Refusal(502, 'relay', `the workload answered ${status} when asked for its log`),
    responseHeaders: (headers) => [...PLAIN_TEXT, ...unconfirmed(options, headers), ...replicaHeaders(route)],
  };
  new Forward(call, forwarding, client).start();
}

/** kubectl shows only the body. So that is where a caller who has lost the log is told why, as a kubelet would. */
function cutLog(call: Call, { step, message }: Refusal): void {
  if (step !== 'authenticate' && step !== 'authorize' && step !== 'confine') {
    call.exchange.abort();
    return;
  }
  call.write(Buffer.from(`\nerror: ${message}\n`));
  clock.setTimeout(() => call.exchange.abort(), LAST_LINE_MS);
}

export function logOptionsIn(query: URLSearchParams): URLSearchParams {
  const options = new URLSearchParams();
  for (const name of LOG_OPTIONS) {
    const value = query.get(name);
    if (!value) continue;
    if (NUMBERS.includes(name) && !/^\d+$/.test(value))
      throw new Refusal(400, 'parse', `${name} must be a whole number`);
    if (name === 'sinceTime' && Number.isNaN(Date.parse(value)))
      throw new Refusal(400, 'parse', 'sinceTime must be a time, as in RFC 3339');
    if (!FLAGS.includes(name)) options.set(name, value);
    else if (isTrue(value)) options.set(name, 'true');
  }
  return options;
}

function unconfirmed(options: URLSearchParams, headers: HeaderList): RawHeaders {
  const confirmed = headers.get(LOG_OPTIONS_HEADER)?.split(/ *, */) ?? [];
  const names = [...options.keys()].filter((name) => !confirmed.includes(name));
  return names.length > 0 ? warning(`the workload's agent may have ignored ${names.join(', ')}`) : [];
}

import type { ServiceVerb } from '../../contract/contract.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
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

/** `kubectl logs`: the verb `log`, as plain text and with none of the workload's headers. */
export function serveLog(call: Call, verb: ServiceVerb, route: Route, { client, config }: Core): void {
  const options = logOptions(new URLSearchParams(call.objectAddress.query));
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
    responseHeaders: (headers) => [
      ...['Content-Type', 'text/plain', 'X-Content-Type-Options', 'nosniff', 'Cache-Control', 'no-store'],
      ...unconfirmed(options, headers),
      ...replicaHeaders(route),
    ],
  };
  const interrupt = (cause: Refusal): void => cutLog(call, cause);
  Object.assign(new Forward(call, forwarding, client), { interrupt }).start();
}

/** kubectl shows only the body. So that is where a caller who has lost the log is told why, as a kubelet would. */
function cutLog(call: Call, { step, message }: Refusal): void {
  if (step !== 'authenticate' && step !== 'authorize') {
    call.exchange.abort();
    return;
  }
  call.write(Buffer.from(`\nerror: ${message}\n`));
  clock.setTimeout(() => call.exchange.abort(), LAST_LINE_MS);
}

function logOptions(query: URLSearchParams): URLSearchParams {
  if (isTrue(query.get('previous')))
    throw new Refusal(
      400,
      'parse',
      "there is no previous log: this one goes on across restarts of the workload's command",
    );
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

import type { Config } from '../config/load.js';
import { type Address, parseAddress } from '../contract/address.js';
import { execKeyOf } from '../contract/caller.js';
import { indexOf } from '../contract/index-document.js';
import { asRefusal } from '../contract/refusal.js';
import { locate } from '../contract/subject.js';
import { AgentPort } from '../relay/agent-call.js';
import type { Connections } from '../relay/connections.js';
import { Exec } from '../relay/exec.js';
import { Forward } from '../relay/forward.js';
import { checkHead } from '../relay/incoming.js';
import type { Tunnels } from '../relay/tunnel.js';
import type { Activity } from './activity.js';
import type { Call, CallObserver, CallType } from './call.js';
import type { Entrance } from './entrance.js';
import type { Metrics } from './metrics.js';
import type { OpenCalls } from './open-calls.js';
import type { Instance, Plan, Question } from './plan.js';
import type { Planner } from './planner.js';
import type { Records } from './records.js';
import type { Streams } from './streams.js';

export interface PipelineParts {
  readonly config: Config;
  readonly entrance: Entrance;
  readonly planner: Planner;
  readonly openCalls: OpenCalls;
  readonly streams: Streams;
  readonly connections: Connections;
  readonly tunnels: Tunnels;
  readonly activity: Activity;
  readonly metrics: Metrics;
  readonly records: Records;
}

/** One request, from its head to its record. The checks between are in decide.ts. */
export class Pipeline implements CallObserver {
  readonly patienceMs: number;

  constructor(private readonly parts: PipelineParts) {
    this.patienceMs = parts.config.limits.headSeconds * 1000;
  }

  /** A warm request goes through here without a promise. */
  handle(call: Call): void {
    const { entrance, planner, openCalls } = this.parts;
    try {
      if (entrance.takes(call)) return;
      const question = this.questionOf(call);
      openCalls.enter(call, question.caller);
      const plan = planner.cached(question, performance.now());
      if (plan) this.serve(call, question, plan);
      else void this.serveWhenDecided(call, question);
    } catch (error) {
      call.fail(asRefusal(error));
    }
  }

  active(instance: Instance): void {
    this.parts.activity.touch(instance);
  }

  /** Every ending passes through here, once. */
  ended(call: Call): void {
    const { openCalls, streams, metrics, records } = this.parts;
    const durationMs = performance.now() - call.startedAt;
    openCalls.leave(call);
    if (call.hasNoDeadline && call.question) streams.remove(call, call.question);
    metrics.count(call, durationMs);
    records.write(call, durationMs);
  }

  private questionOf(call: Call): Question {
    const { url = '', method = '' } = call.request;
    const upgrade = call.upgrade?.protocols;

    // Parse
    call.address = parseAddress(url);
    const subject = locate(call.address, this.parts.config.catalog);
    call.workspace = subject.workspace;
    checkHead(call.request, upgrade);

    // Authenticate
    const caller = this.parts.entrance.authenticate(call);

    call.question = {
      caller,
      subject,
      component: call.address.component,
      verb: call.address.verb,
      method,
      upgrade,
    };
    return call.question;
  }

  private async serveWhenDecided(call: Call, question: Question): Promise<void> {
    try {
      const plan = await this.parts.planner.plan(question);
      if (call.isOpen) this.serve(call, question, plan);
    } catch (error) {
      call.fail(asRefusal(error));
    }
  }

  private serve(call: Call, question: Question, plan: Plan): void {
    const { config, openCalls, streams, records, activity, connections, tunnels } = this.parts;
    const { instance } = plan;
    const address = call.address as Address;
    openCalls.enterInstance(call, instance.subject);
    call.instance = instance;
    call.type = typeOf(call, plan);
    if ('route' in plan) call.target = plan.route.target;
    call.hasNoDeadline =
      plan.type === 'tunnel' || (plan.type === 'http' && (plan.verb.stream || plan.verb.upgrade));
    if (call.hasNoDeadline) streams.add(call, question);
    if (call.isStream) records.prepare(call);

    switch (plan.type) {
      case 'index':
        call.answerJson(
          200,
          JSON.stringify(indexOf(instance.subject, instance.contract, activity.summary(instance))),
        );
        break;
      case 'status':
        call.noteActivity();
        call.answerJson(200, plan.json);
        break;
      case 'http':
        new Forward(call, address, plan.verb, plan.route, connections).start(config.timeoutSeconds);
        break;
      case 'tunnel':
        tunnels.open(call, address, plan.route).catch((error: unknown) => call.fail(asRefusal(error)));
        break;
      case 'exec': {
        const { caller, subject, component = '' } = question;
        const agent = new AgentPort(plan.route, connections, plan.verb.maxOutputBytes);
        const exec = new Exec(
          call,
          { callerKey: execKeyOf(caller), subject, component, verb: plan.verb },
          agent,
        );
        openCalls.asExec(caller, () => exec.serve()).catch((error: unknown) => call.fail(asRefusal(error)));
      }
    }
  }
}

function typeOf(call: Call, plan: Plan): CallType {
  if (plan.type !== 'http') return plan.type;
  if (call.upgrade) return 'upgrade';
  return plan.verb.stream ? 'stream' : 'http';
}

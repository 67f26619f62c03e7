import type { Logger } from 'pino';
import type { Config } from '../config/load.js';
import { type Address, parseAddress } from '../contract/address.js';
import { bearerCaller } from '../contract/caller.js';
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
import type { Call, CallObserver } from './call.js';
import type { Instance, Plan, Question } from './plan.js';
import type { Planner } from './planner.js';

export interface PipelineParts {
  readonly config: Config;
  readonly planner: Planner;
  readonly connections: Connections;
  readonly tunnels: Tunnels;
  readonly activity: Activity;
  readonly log: Logger;
}

/** One request, from its head to its record. The checks between are in decide.ts. */
export class Pipeline implements CallObserver {
  readonly patienceMs: number;

  constructor(private readonly parts: PipelineParts) {
    this.patienceMs = parts.config.limits.headSeconds * 1000;
  }

  /** A warm request goes through here without a promise. */
  handle(call: Call): void {
    const { planner } = this.parts;
    try {
      const question = this.questionOf(call);
      const plan = planner.cached(question, call.startedAt);
      if (plan) {
        this.serve(call, question, plan);
        return;
      }
      planner
        .plan(question)
        .then((plan) => call.ended || this.serve(call, question, plan))
        .catch((error: unknown) => call.fail(asRefusal(error)));
    } catch (error) {
      call.fail(asRefusal(error));
    }
  }

  active(instance: Instance): void {
    this.parts.activity.touch(instance);
  }

  ended(call: Call): void {
    const detail = call.failure?.particulars.detail;
    if (detail) this.parts.log.warn({ id: call.id, detail }, call.failure?.message);
  }

  private questionOf(call: Call): Question {
    const { url = '', method = '', headers } = call.request;
    const upgrade = call.upgrade?.protocols;

    // Parse
    call.address = parseAddress(url);
    call.subject = locate(call.address, this.parts.config.catalog);
    checkHead(call.request, upgrade);

    // Authenticate
    call.caller = bearerCaller(headers.authorization, upgrade && headers['sec-websocket-protocol']);

    const { component, verb } = call.address;
    return { caller: call.caller, subject: call.subject, component, verb, method, upgrade };
  }

  private serve(call: Call, question: Question, plan: Plan): void {
    const { config, activity, connections, tunnels } = this.parts;
    const { instance } = plan;
    const address = call.address as Address;
    call.plan = plan;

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
        new Exec(call, { callerKey: caller.key, subject, component, verb: plan.verb }, agent)
          .serve()
          .catch((error: unknown) => call.fail(asRefusal(error)));
      }
    }
  }
}

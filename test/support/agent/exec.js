import { json } from 'node:stream/consumers';
import { template } from '../gateway/manifests.js';
import { send } from '../net/http.js';

export const RUN = { action: 'run', argv: ['true'] };
export const POLL = { action: 'poll', sessionID: 'a'.repeat(32) };

/** Exec calls in `world`, and instances whose agent follows a script. */
export function execIn(world) {
  const exec = (app, body, { url = world.gateway.url, rest = '', ...options } = {}) =>
    send(url, app.at(`/components/main/exec${rest}`), {
      method: 'POST',
      token: world.tokens.owner,
      body,
      ...options,
    });

  /** An instance whose agent is `answer(message, response)`, and keeps its messages. */
  async function scripted(answer = () => ({ state: 'succeeded' }), options) {
    const app = await world.add(options);
    app.messages = [];
    app.workload.handle = async (request, response) => {
      app.messages.push(await json(request));
      const result = answer(app.messages.at(-1), response);
      if (result?.state) response.end(JSON.stringify(result));
    };
    return app;
  }

  async function withContract(edit, answer) {
    const changed = template(world.uniqueName());
    edit(changed.spec.dataPlane, changed.spec.dataPlane.components.main);
    await world.apply([changed]);
    return scripted(answer, { template: changed.metadata.name });
  }

  return { exec, scripted, withContract };
}

import { send } from '../net/http.js';
import { CLI, scratch, start, write } from '../processes.js';

/** Runs `sluice serve` as a process, on free ports unless `settings` names them. */
export async function startGateway(settings, { nodeArgs = [], launcher = [], ...options } = {}) {
  const config = write(scratch(), 'gateway.json', { listen: { port: 0 }, admin: { port: 0 }, ...settings });
  const [command, ...args] = [...launcher, process.execPath, ...nodeArgs, CLI, 'serve', '--config', config];
  const gateway = start(command, args, options);
  const [line] = await gateway.waitFor(/^.*"msg":"listening"}$/m);
  const { url, adminUrl } = JSON.parse(line);
  const logs = () => gateway.stdout.split('\n').slice(0, -1).map(JSON.parse);
  const records = () => logs().filter(({ msg }) => msg === 'access');
  /** The sum of a metric's series that have `labels`, written as in the exposition. */
  const metric = async (name, labels = '') => {
    const lines = (await send(adminUrl, '/metrics')).text.split('\n');
    const series = lines.filter((line) => line.split(/[{ ]/)[0] === name && line.includes(labels));
    return series.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  };
  return Object.assign(gateway, { metric, url, adminUrl, port: Number(new URL(url).port), logs, records });
}

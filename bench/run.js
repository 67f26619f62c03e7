import autocannon from 'autocannon';
import { startGateway } from '../test/support/gateway.js';
import { instanceWithRuntime, RULES, template } from '../test/support/manifests.js';
import { freePort, ROOT, scratch, start, write } from '../test/support/processes.js';

const [backendPort, proxyPort] = [await freePort(), await freePort()];
const folder = scratch();
const items = [
  template(),
  ...instanceWithRuntime('app', 'default-default', [{ host: '127.0.0.1', port: backendPort }]),
];
write(folder, 'manifests/all.json', { kind: 'List', items });
const users = [{ name: 'bench', tokenFile: write(folder, 'token', 'bench'), rules: RULES.owner }];

await start(process.execPath, [`${ROOT}bench/backend.js`, backendPort]).waitFor(/listening/);
await start(process.execPath, [`${ROOT}bench/fastify-proxy.js`, proxyPort, backendPort]).waitFor(/listening/);
const gateway = await startGateway({ files: { directory: `${folder}/manifests`, users } });
const urls = {
  direct: `http://127.0.0.1:${backendPort}`,
  'fastify-proxy': `http://127.0.0.1:${proxyPort}`,
  sluice: gateway.url,
};

const rates = { direct: [], 'fastify-proxy': [], sluice: [] };
for (let round = 0; round <= 3; round++) {
  for (const [name, url] of Object.entries(urls)) {
    const result = await autocannon({
      url: `${url}/dataplane/clusters/default/instances/app/proxy`,
      headers: { authorization: 'Bearer bench' },
      connections: 64,
      duration: 3,
      expectBody: 'x'.repeat(1024),
    });
    if (result.errors + result.non2xx + result.mismatches > 0) throw new Error(`${name} gave wrong answers`);
    // The first round is the warm-up.
    if (round > 0) rates[name].push(result.requests.average);
  }
}
const median = (name) => rates[name].sort((a, b) => a - b)[1];
for (const name of Object.keys(urls)) {
  console.log(
    `${name}: ${Math.round(median(name))} requests/s, ${(median(name) / median('fastify-proxy')).toFixed(2)} of fastify-proxy`,
  );
}
process.exit(0);

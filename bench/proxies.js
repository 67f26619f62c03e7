import { openSync } from 'node:fs';
import { join } from 'node:path';
import { instanceWithRuntime, RULES } from '../test/support/gateway/manifests.js';
import { shellTemplate } from '../test/support/gateway/sessions.js';
import { certificate } from '../test/support/net/certificates.js';
import { send } from '../test/support/net/http.js';
import { CLI, findProgram, freePort, ROOT, scratch, start, until, write } from '../test/support/processes.js';
import { proveChecks } from './checks.js';
import { haproxy, haproxyWithChecks } from './haproxy.js';
import { onProxyCore } from './machine.js';
import { nginx, nginxWithChecks } from './nginx.js';
import { callOf } from './payloads.js';

/**
 * The command line of each proxy. The peers log nothing, keep their connections to the backend alive,
 * and check nothing unless their name says so. Sluice has its default settings.
 */
const COMMANDS = {
  async Sluice(
    { folder, port, backend, backends, instances, tls, previews, tokens, moreUsers = [] },
    cli = CLI,
  ) {
    const indexes = [...Array(instances).keys()];
    const items = indexes.flatMap((index) =>
      instanceWithRuntime(`app-${index}`, 'default-default', [backends?.[index] ?? backend]),
    );
    const app = shellTemplate('app');
    // kubectl cannot forward a port that two verbs share.
    app.metadata.annotations['sluice.dev/tcp-verbs'] = 'portforward';
    if (previews) app.metadata.annotations['sluice.dev/preview-verbs'] = 'api';
    write(folder, 'manifests/all.json', { kind: 'List', items: [app, ...items] });
    const users = indexes.map((index) => ({
      name: `caller-${index}`,
      tokenFile: write(folder, `tokens/${index}`, callOf(index).token),
      rules: RULES.owner.map((rule) => ({ ...rule, resourceNames: [`app-${index}`] })),
    }));
    const config = {
      listen: { port, tls: tls && { certFile: tls.certFile, keyFile: tls.keyFile } },
      admin: { port: 0 },
      files: { directory: 'manifests', users: [...users, ...moreUsers] },
      previews,
      tokens,
    };
    const profile = process.env.BENCH_NODE_ARGS?.split(' ') ?? [];
    return [process.execPath, ...profile, cli, 'serve', '--config', write(folder, 'gateway.json', config)];
  },

  // The `dist/cli.js` of another build, to compare a change with.
  ...(process.env.BENCH_BASELINE && {
    baseline: (setting) => COMMANDS.Sluice(setting, process.env.BENCH_BASELINE),
  }),

  nginx,
  'nginx with checks': nginxWithChecks,
  HAProxy: haproxy,
  'HAProxy with checks': haproxyWithChecks,

  Traefik: ({ folder, port, backend, tls }) => [
    findProgram('traefik'),
    `--entryPoints.web.address=127.0.0.1:${port}`,
    '--global.checkNewVersion=false',
    '--global.sendAnonymousUsage=false',
    `--providers.file.filename=${write(folder, 'routes.yaml', {
      tls: tls && {
        stores: { default: { defaultCertificate: { certFile: tls.certFile, keyFile: tls.keyFile } } },
      },
      http: {
        routers: { all: { rule: 'PathPrefix(`/`)', service: 'backend', tls: tls && {} } },
        services: { backend: { loadBalancer: { servers: [{ url: backend.url }] } } },
      },
    })}`,
  ],

  Caddy: ({ folder, port, backend, tls }) => {
    const transport = { protocol: 'http', keep_alive: { max_idle_conns_per_host: 256 } };
    const handle = [
      { handler: 'reverse_proxy', upstreams: [{ dial: `127.0.0.1:${backend.port}` }], transport },
    ];
    const servers = {
      proxy: {
        listen: [`127.0.0.1:${port}`],
        automatic_https: { disable: true },
        routes: [{ handle }],
        tls_connection_policies: tls && [{ default_sni: '127.0.0.1' }],
      },
    };
    const config = {
      admin: { disabled: true, config: { persist: false } },
      apps: {
        http: { servers },
        tls: tls && { certificates: { load_files: [{ certificate: tls.certFile, key: tls.keyFile }] } },
      },
    };
    return [findProgram('caddy'), 'run', '--config', write(folder, 'caddy.json', config)];
  },

  '@fastify/http-proxy': ({ port, backend, tls }) => [
    process.execPath,
    `${ROOT}bench/fastify-proxy.js`,
    port,
    backend.port,
    ...(tls ? [tls.bothFile] : []),
  ],
};

const PROGRAMS = {
  nginx: 'nginx',
  'nginx with checks': 'nginx',
  HAProxy: 'haproxy',
  'HAProxy with checks': 'haproxy',
  Traefik: 'traefik',
  Caddy: 'caddy',
};
export const PEERS_WITH_CHECKS = ['nginx with checks', 'HAProxy with checks'];
export const installedProxies = Object.keys(COMMANDS).filter(
  (name) => !PROGRAMS[name] || findProgram(PROGRAMS[name]),
);
export const allProxies = Object.keys(COMMANDS);
export const missingProxies = allProxies.filter((name) => !installedProxies.includes(name));

/** One certificate, in each form that a proxy asks for. */
export function serverCertificate() {
  const [folder, issuer] = [scratch(), certificate('authority')];
  const { cert, key } = certificate('proxy', { issuer, names: ['127.0.0.1'] });
  return {
    ca: issuer.cert,
    certFile: write(folder, 'proxy.crt', cert),
    keyFile: write(folder, 'proxy.key', key),
    bothFile: write(folder, 'proxy.pem', cert + key),
  };
}

/** `backends` gives instances of Sluice a backend of their own. */
export async function startProxy(name, backend, { instances = 1, tls, ...ofSluice } = {}) {
  const [folder, port] = [scratch(), await freePort()];
  const [launcher, ...args] = [
    ...onProxyCore,
    ...(await COMMANDS[name]({ folder, port, backend, instances, tls, ...ofSluice })),
  ];
  // Records go to a file, as a container's would, and cost the load's core nothing.
  const stdio = ['ignore', openSync(join(folder, 'log'), 'w'), 'pipe'];
  const proxy = start(launcher, args, {
    stdio,
    env: { ...process.env, XDG_DATA_HOME: folder, XDG_CONFIG_HOME: folder },
  });
  const url = `${tls ? 'https' : 'http'}://127.0.0.1:${port}`;
  const { path, token } = callOf(0, 'api/small');
  await until(async () => {
    if (proxy.child.exitCode !== null) throw new Error(`${name} ended: ${proxy.stderr}`);
    return (await send(url, path, { token, ca: tls?.ca }).catch(() => {}))?.status === 200;
  });
  if (name === 'Sluice' || PEERS_WITH_CHECKS.includes(name)) await proveChecks(name, url, tls?.ca);
  return Object.assign(proxy, { name, url, port, isPrecompiled: name in PROGRAMS });
}

/** Gives `measure` fresh proxies, so that no workload depends on those before it. */
export async function withProxies(names, backend, settings, measure) {
  const proxies = [];
  for (const name of names) proxies.push(await startProxy(name, backend, settings));
  const result = await measure(proxies);
  // Only a Node that ends by itself writes its profile.
  await Promise.all(proxies.map((proxy) => proxy.stop(proxy.name === 'Sluice' ? 'SIGINT' : 'SIGKILL')));
  return result;
}

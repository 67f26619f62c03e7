import { openSync } from 'node:fs';
import { join } from 'node:path';
import { send } from '../test/support/http.js';
import { instanceWithRuntime, RULES, template } from '../test/support/manifests.js';
import { CLI, findProgram, freePort, ROOT, scratch, start, until, write } from '../test/support/processes.js';
import { onProxyCore } from './machine.js';
import { callOf } from './payloads.js';

/**
 * The command line of each proxy. The peers check nothing and log nothing, keep their connections to
 * the backend alive, and do not buffer. Sluice has its default settings.
 */
const COMMANDS = {
  async Sluice({ folder, port, backend, instances }) {
    const indexes = [...Array(instances).keys()];
    const items = indexes.flatMap((index) =>
      instanceWithRuntime(`app-${index}`, 'default-default', [backend]),
    );
    write(folder, 'manifests/all.json', { kind: 'List', items: [template(), ...items] });
    const users = indexes.map((index) => ({
      name: `caller-${index}`,
      tokenFile: write(folder, `tokens/${index}`, callOf(index).token),
      rules: RULES.owner.map((rule) => ({ ...rule, resourceNames: [`app-${index}`] })),
    }));
    const config = { listen: { port }, admin: { port: 0 }, files: { directory: 'manifests', users } };
    const profile = process.env.BENCH_NODE_ARGS?.split(' ') ?? [];
    return [process.execPath, ...profile, CLI, 'serve', '--config', write(folder, 'gateway.json', config)];
  },

  nginx: ({ folder, port, backend }) => [
    findProgram('nginx'),
    ...['-e', 'stderr', '-c'],
    write(
      folder,
      'nginx.conf',
      `daemon off; master_process off; pid ${folder}/pid;
      events { worker_connections 16000; }
      http {
        access_log off; keepalive_requests 1000000000;
        ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${folder};`).join(' ')}
        map $http_upgrade $upgrading { default upgrade; "" ""; }
        upstream backend { server 127.0.0.1:${backend.port}; keepalive 256; keepalive_requests 1000000000; }
        server {
          listen 127.0.0.1:${port};
          location / {
            proxy_pass http://backend; proxy_http_version 1.1; proxy_buffering off; proxy_request_buffering off;
            proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $upgrading;
            location ~ /bulk$ { proxy_pass http://backend; proxy_buffer_size 64k; proxy_buffers 4 64k; }
          }
        }
      }`,
    ),
  ],

  HAProxy: ({ folder, port, backend }) => [
    findProgram('haproxy'),
    '-f',
    write(
      folder,
      'haproxy.cfg',
      `global
        nbthread 1
        maxconn 6000
      listen proxy
        mode http
        option http-no-delay
        timeout connect 5s
        timeout client 10m
        timeout server 10m
        bind 127.0.0.1:${port}
        server backend 127.0.0.1:${backend.port}\n`,
    ),
  ],

  Traefik: ({ folder, port, backend }) => [
    findProgram('traefik'),
    `--entryPoints.web.address=127.0.0.1:${port}`,
    '--global.checkNewVersion=false',
    '--global.sendAnonymousUsage=false',
    `--providers.file.filename=${write(folder, 'routes.yaml', {
      http: {
        routers: { all: { rule: 'PathPrefix(`/`)', service: 'backend' } },
        services: { backend: { loadBalancer: { servers: [{ url: backend.url }] } } },
      },
    })}`,
  ],

  Caddy: ({ folder, port, backend }) => {
    const transport = { protocol: 'http', keep_alive: { max_idle_conns_per_host: 256 } };
    const handle = [
      { handler: 'reverse_proxy', upstreams: [{ dial: `127.0.0.1:${backend.port}` }], transport },
    ];
    const servers = {
      proxy: { listen: [`127.0.0.1:${port}`], automatic_https: { disable: true }, routes: [{ handle }] },
    };
    const config = { admin: { disabled: true, config: { persist: false } }, apps: { http: { servers } } };
    return [findProgram('caddy'), 'run', '--config', write(folder, 'caddy.json', config)];
  },

  '@fastify/http-proxy': ({ port, backend }) => [
    process.execPath,
    `${ROOT}bench/fastify-proxy.js`,
    port,
    backend.port,
  ],
};

const PROGRAMS = { nginx: 'nginx', HAProxy: 'haproxy', Traefik: 'traefik', Caddy: 'caddy' };
export const installedProxies = Object.keys(COMMANDS).filter(
  (name) => !PROGRAMS[name] || findProgram(PROGRAMS[name]),
);
export const missingProxies = Object.keys(COMMANDS).filter((name) => !installedProxies.includes(name));

export async function startProxy(name, backend, instances = 1) {
  const [folder, port] = [scratch(), await freePort()];
  const [launcher, ...args] = [
    ...onProxyCore,
    ...(await COMMANDS[name]({ folder, port, backend, instances })),
  ];
  // Records go to a file, as a container's would, and cost the load's core nothing.
  const stdio = ['ignore', openSync(join(folder, 'log'), 'w'), 'pipe'];
  const proxy = start(launcher, args, {
    stdio,
    env: { ...process.env, XDG_DATA_HOME: folder, XDG_CONFIG_HOME: folder },
  });
  const url = `http://127.0.0.1:${port}`;
  const { path, token } = callOf(0, 'api/small');
  await until(async () => {
    if (proxy.child.exitCode !== null) throw new Error(`${name} ended: ${proxy.stderr}`);
    return (await send(url, path, { token }).catch(() => {}))?.status === 200;
  });
  return Object.assign(proxy, { name, url, port });
}

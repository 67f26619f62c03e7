import { openSync } from 'node:fs';
import { join } from 'node:path';
import { instanceWithRuntime, RULES } from '../test/support/gateway/manifests.js';
import { shellTemplate } from '../test/support/gateway/sessions.js';
import { certificate } from '../test/support/net/certificates.js';
import { send } from '../test/support/net/http.js';
import { CLI, findProgram, freePort, ROOT, scratch, start, until, write } from '../test/support/processes.js';
import { onProxyCore } from './machine.js';
import { callOf } from './payloads.js';

/**
 * The command line of each proxy. The peers check nothing and log nothing, keep their connections to
 * the backend alive, and do not buffer. Sluice has its default settings.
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

  nginx: ({ folder, port, backend, tls }) => [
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
          listen 127.0.0.1:${port} ${tls ? 'ssl' : ''};
          ${tls ? `ssl_protocols TLSv1.3; ssl_certificate ${tls.certFile}; ssl_certificate_key ${tls.keyFile};` : ''}
          location / {
            proxy_pass http://backend; proxy_http_version 1.1; proxy_buffering off; proxy_request_buffering off;
            proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $upgrading;
            location ~ /bulk$ { proxy_pass http://backend; proxy_buffer_size 64k; proxy_buffers 4 64k; }
          }
        }
      }`,
    ),
  ],

  HAProxy: ({ folder, port, backend, tls }) => [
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
        bind 127.0.0.1:${port} ${tls ? `ssl crt ${tls.bothFile}` : ''}
        server backend 127.0.0.1:${backend.port}\n`,
    ),
  ],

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

const PROGRAMS = { nginx: 'nginx', HAProxy: 'haproxy', Traefik: 'traefik', Caddy: 'caddy' };
export const installedProxies = Object.keys(COMMANDS).filter(
  (name) => !PROGRAMS[name] || findProgram(PROGRAMS[name]),
);
export const missingProxies = Object.keys(COMMANDS).filter((name) => !installedProxies.includes(name));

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
  return Object.assign(proxy, { name, url, port, isPrecompiled: name in PROGRAMS });
}

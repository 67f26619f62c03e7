import { findProgram, write } from '../test/support/processes.js';
import { GRANT, LIMITS } from './checks.js';

const TEMPORARY = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];

function command({ folder, port, backend, tls }, { http, server }) {
  const config = `daemon off; master_process off; pid ${folder}/pid; pcre_jit on;
    events { worker_connections 16000; }
    http {
      access_log off; keepalive_requests 1000000000;
      ${TEMPORARY.map((name) => `${name}_temp_path ${folder};`).join(' ')}
      proxy_http_version 1.1; proxy_request_buffering off;
      upstream backend { server 127.0.0.1:${backend.port}; keepalive 256; keepalive_requests 1000000000; }
      ${http}
      server {
        listen 127.0.0.1:${port} ${tls ? 'ssl http2' : ''};
        ${tls ? `ssl_protocols TLSv1.3; ssl_certificate ${tls.certFile}; ssl_certificate_key ${tls.keyFile};` : ''}
        ${server}
      }
    }`;
  return [findProgram('nginx'), '-e', 'stderr', '-c', write(folder, 'nginx.conf', config)];
}

/** Streams must not be buffered, but a small answer costs less when it is. */
export const nginx = (setting) =>
  command(setting, {
    http: 'map $http_upgrade $upgrading { default upgrade; "" ""; }',
    server: `location / {
      proxy_pass http://backend; proxy_buffering off;
      proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $upgrading;
      location ~ /small$ { proxy_pass http://backend; proxy_buffering on; }
      location ~ /bulk$ { proxy_pass http://backend; proxy_buffer_size 64k; proxy_buffers 4 64k; }
    }`,
  });

/**
 * A second server stands in for the service that decides, and is asked once in 5 s. Its answer names an
 * upstream, since nginx keeps no connections to a bare address. `open_file_cache` keeps that answer's file open.
 */
export const nginxWithChecks = (setting) =>
  command(setting, {
    http: `proxy_cache_path ${setting.folder}/decisions keys_zone=decisions:1m use_temp_path=off;
      open_file_cache max=1000;
      limit_conn_zone $http_authorization zone=callers:1m;
      limit_conn_zone $instance zone=instances:1m;
      server {
        listen unix:${setting.folder}/decider;
        if ($http_authorization != "Bearer ${GRANT.token}") { return 401; }
        location = /${GRANT.instance} { add_header Target backend; add_header Secret ${GRANT.secret}; return 200; }
        location / { return 403; }
      }`,
    server: `location = /decide {
        internal;
        proxy_pass http://unix:${setting.folder}/decider:/$instance;
        proxy_pass_request_body off; proxy_set_header Content-Length "";
        proxy_cache decisions; proxy_cache_key "$http_authorization $prefix"; proxy_cache_valid 200 5s;
        proxy_cache_use_stale updating;
      }
      location ~ ^(?<prefix>/dataplane/clusters/[^/]+/instances/(?<instance>[^/]+)/[^/]+)(?<tail>/.*) {
        limit_conn callers ${LIMITS.perCaller}; limit_conn instances ${LIMITS.perInstance};
        auth_request /decide;
        auth_request_set $target $upstream_http_target;
        auth_request_set $secret $upstream_http_secret;
        proxy_pass http://$target$tail$is_args$args;
        proxy_set_header Connection "";
        proxy_set_header Authorization "";
        proxy_set_header X-Sandbox-Control-Token $secret;
        proxy_set_header X-Request-Id $request_id;
        proxy_set_header X-Forwarded-For $remote_addr;
        proxy_set_header X-Forwarded-Host $http_host;
        proxy_set_header X-Forwarded-Proto $scheme;
        proxy_set_header X-Forwarded-Prefix $prefix;
        add_header X-Request-Id $request_id;
      }`,
  });

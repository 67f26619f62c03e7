import { findProgram, write } from '../test/support/processes.js';
import { GRANT, LIMITS } from './checks.js';

function command({ folder, port, backend, tls }, rules) {
  const config = `global
      nbthread 1
      maxconn 6000
    defaults
      mode http
      option http-no-delay
      timeout connect 5s
      timeout client 10m
      timeout server 10m
    backend workload
      http-reuse always
      server workload 127.0.0.1:${backend.port}
    frontend proxy
      bind 127.0.0.1:${port} ${tls ? `ssl crt ${tls.bothFile} alpn h2,http/1.1` : ''}
      ${rules}\n`;
  return [findProgram('haproxy'), '-f', write(folder, 'haproxy.cfg', config)];
}

export const haproxy = (setting) => command(setting, 'default_backend workload');

/** The maps stand in for a controller that keeps them up to date. HAProxy itself asks no one. */
export function haproxyWithChecks(setting) {
  const map = (name, key, value) => `map(${write(setting.folder, `${name}.map`, `${key} ${value}\n`)})`;
  const { token, user, instance, secret } = GRANT;
  return command(
    setting,
    `http-request set-var(txn.user) http_auth_bearer,${map('users', token, user)}
      http-request deny deny_status 401 unless { var(txn.user) -m found }
      http-request set-var(txn.instance) path,field(6,/)
      http-request set-var(txn.target) var(txn.user),concat(/,txn.instance),${map('targets', `${user}/${instance}`, 'workload')}
      http-request deny deny_status 403 unless { var(txn.target) -m found }
      http-request track-sc0 var(txn.user) table callers
      http-request track-sc1 var(txn.instance) table instances
      http-request deny deny_status 429 if { sc0_conn_cur gt ${LIMITS.perCaller} } || { sc1_conn_cur gt ${LIMITS.perInstance} }
      unique-id-format %[uuid]
      http-request del-header Authorization
      http-request set-header X-Sandbox-Control-Token %[var(txn.instance),${map('secrets', instance, secret)}]
      http-request set-header X-Request-Id %[unique-id]
      http-request set-header X-Forwarded-For %[src]
      http-request set-header X-Forwarded-Host %[req.hdr(host)]
      http-request set-header X-Forwarded-Proto ${setting.tls ? 'https' : 'http'}
      http-request set-header X-Forwarded-Prefix /%[path,field(2,/,6)]
      http-request set-path /%[path,field(8,/,0)]
      http-response set-header X-Request-Id %[unique-id]
      use_backend %[var(txn.target)]
    backend callers
      stick-table type string size 100k expire 1m store conn_cur
    backend instances
      stick-table type string size 100k expire 1m store conn_cur`,
  );
}

// Sends Node's fetch through hive's gateway. From 22.21 and 24 on, NODE_USE_ENV_PROXY does that.
'use strict';

const DISPATCHER = Symbol.for('undici.globalDispatcher.1');

function connect({ hostname, port, protocol }, done) {
  const host = hostname.replace(/^\[|\]$/g, '');
  const net = require('net');
  const secure = protocol === 'https:';
  port = Number(port) || (secure ? 443 : 80);

  const ready = (socket) => {
    socket.setNoDelay(true);
    if (!secure) return done(null, socket);
    const servername = net.isIP(host) ? undefined : host;
    whenOpen(require('tls').connect({ socket, host, servername, ALPNProtocols: ['http/1.1'] }), 'secureConnect', done);
  };
  const proxy = process.env.HTTPS_PROXY;
  if (!proxy || (process.env.NO_PROXY || '').split(',').includes(host)) {
    const direct = net.connect({ host, port, autoSelectFamily: true });
    return whenOpen(direct, 'connect', (error) => (error ? done(error) : ready(direct)));
  }
  const path = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  require('http')
    .request(proxy, { method: 'CONNECT', path, headers: { host: path }, agent: false })
    .once('connect', (response, socket) => {
      if (response.statusCode === 200) return ready(socket);
      socket.destroy();
      done(new Error(response.statusMessage));
    })
    .once('error', done)
    .end();
}

function whenOpen(socket, event, done) {
  socket.once('error', done).once(event, () => done(null, socket.off('error', done)));
}

const original = globalThis.fetch;
if (original && !process.allowedNodeEnvironmentFlags.has('--use-env-proxy')) {
  let prepared = false;
  globalThis.fetch = function fetch(...args) {
    if (!prepared) {
      prepared = true;
      void globalThis.Headers; // Loads Node's own HTTP client, and with it the default dispatcher.
      const Agent = globalThis[DISPATCHER]?.constructor;
      if (Agent?.name === 'Agent') globalThis[DISPATCHER] = new Agent({ connect });
    }
    return original.apply(this, args);
  };
}

// Node 22 calls NODE_USE_ENV_PROXY experimental at every start, and older versions refuse the flag that silences it.
if (process.versions.node.startsWith('22.')) {
  for (const print of process.listeners('warning')) {
    process.off('warning', print).on('warning', (warning) => warning.code === 'UNDICI-EHPA' || print(warning));
  }
}

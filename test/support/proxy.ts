import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { listenOnLoopback } from '../../lib/local/daemon.ts';

/**
 * A loopback proxy that records requests. `intercept(request)` may wait, and may return
 * `{status, body, headers}` to answer by itself or 'hang' to never answer.
 */
export async function startProxy(target, tls?) {
  const protocol = tls ? https : http;
  const agent = new protocol.Agent({ keepAlive: true, ca: tls?.cert });
  const proxy = {
    url: '',
    target,
    requests: [],
    connections: 0,
    bytes: 0,
    intercept: undefined,
    stop: undefined,
  };

  function relay(upstream, response) {
    // A watch may be silent for long, and either side may hang up on it.
    response.writeHead(upstream.statusCode, upstream.headers).flushHeaders();
    upstream.on('data', ({ length }) => (proxy.bytes += length));
    pipeline(upstream, response, () => undefined);
  }

  async function serve(incoming, response) {
    const { method, url: path, headers } = incoming;
    const request = { method, path, headers, body: await buffer(incoming), at: Date.now() };
    proxy.requests.push(request);
    const answer = await proxy.intercept?.(request);
    if (answer === 'hang') return;
    if (answer?.status) {
      const body = typeof answer.body === 'string' ? answer.body : JSON.stringify(answer.body ?? {});
      return response.writeHead(answer.status, answer.headers).end(body);
    }
    protocol
      .request(
        proxy.target + path,
        { method, headers: { ...headers, ...answer?.headers }, agent },
        (upstream) => relay(upstream, response),
      )
      .on('error', () => response.destroy())
      .end(request.body);
  }

  const server = protocol.createServer(tls ?? {}, (...pair) => serve(...pair).catch(() => pair[1].destroy()));
  server.on('connection', () => proxy.connections++);
  proxy.url = `${tls ? 'https' : 'http'}://127.0.0.1:${await listenOnLoopback(server)}`;
  proxy.stop = () => {
    server.close().closeAllConnections();
    agent.destroy();
  };
  return proxy;
}

/** In front of a real API server, under that server's own certificate. */
export function proxyFor({ server }) {
  return startProxy(server.url, { cert: server.ca, key: readFileSync(join(server.folder, 'apiserver.key')) });
}

export const nodeRequests = ({ requests }) => requests.filter(({ path }) => path.startsWith('/api/v1/nodes'));
export const writes = ({ requests }) => requests.filter(({ method }) => method !== 'GET');

/** Intercepts the first request that passes the test, and no other. */
export function onFirst(proxy, test, act) {
  proxy.intercept = (request) => {
    if (!test(request)) return undefined;
    proxy.intercept = undefined;
    return act(request);
  };
}

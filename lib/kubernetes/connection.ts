import { HttpsProxyAgent } from 'hpagent';
import http from 'node:http';
import https from 'node:https';
import { createSecureContext, type SecureContext } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { SocksProxyAgent } from 'socks-proxy-agent';
import { MINUTE } from '../util/duration.ts';
import { hashText } from '../util/hash.ts';
import type { Credentials, Endpoint } from './endpoint.ts';

export interface Outgoing {
  method: string;
  path: string;
  headers: Record<string, string>;
  body?: string;
}

export interface Exchange {
  response: Promise<http.IncomingMessage>;
  /** Fails the request, or the reading of its response. An AbortSignal for each would cost a tenth of a write. */
  cancel: () => void;
}

type SharedOptions = https.RequestOptions & { secureContext: SecureContext };

/** Kept-alive connections to one API server. The client library would open one for each call. */
export class Connection {
  readonly #endpoint: Endpoint;
  readonly #url: URL;
  readonly #agent: http.Agent;
  #credentials?: { value: Promise<Credentials>; until: number };
  #shared?: { credentials: Credentials; options: SharedOptions };

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
    this.#url = new URL(endpoint.server);
    this.#agent = createAgent(this.#url, endpoint.proxyUrl);
  }

  credentials(): Promise<Credentials> {
    if (!this.#credentials || this.#credentials.until < Date.now()) {
      this.#credentials = { value: this.#endpoint.credentials(), until: Date.now() + MINUTE };
    }
    return this.#credentials.value;
  }

  /** Without a limit, a request that starts just before a socket is free would open another. */
  limitTo(sockets: number): void {
    this.#agent.maxSockets = sockets;
  }

  forgetCredentials(): void {
    this.#credentials = undefined;
  }

  send({ body, path, method, headers }: Outgoing, credentials: Credentials): Exchange {
    if (this.#shared?.credentials !== credentials)
      this.#shared = { credentials, options: this.#optionsFor(credentials) };
    const options = {
      method,
      // Gateways such as Rancher's serve each cluster under a path.
      path: this.#url.pathname.replace(/\/$/, '') + path,
      headers: Object.assign({}, credentials.headers, headers),
      ...this.#shared.options,
    };
    const protocol = this.#url.protocol === 'http:' ? http : https;
    const request = protocol.request(options);
    let giveUp: (cause: Error) => void;
    const response = new Promise<http.IncomingMessage>((resolve, reject) => {
      giveUp = reject;
      request.on('response', resolve).on('error', reject).end(body);
    });
    const cancel = (): void => {
      const cause = new Error('no answer came');
      request.destroy(cause);
      // A proxy that never answers CONNECT leaves the request without a socket to close.
      giveUp(cause);
    };
    return { response, cancel };
  }

  /** Worked out once: given as options, the certificates would be copied into the agent's key on every request. */
  #optionsFor({ cert, key }: Credentials): SharedOptions {
    const { ca, skipTlsVerify, tlsServerName } = this.#endpoint;
    const { protocol, hostname, port } = urlToHttpOptions(this.#url);
    return {
      protocol,
      hostname,
      port,
      agent: this.#agent,
      rejectUnauthorized: !skipTlsVerify,
      ...(tlsServerName && { servername: tlsServerName }),
      secureContext: createSecureContext({ ca, cert, key }),
      // This is part of that key, so a new client certificate gets new connections.
      sessionIdContext: cert && hashText(cert.toString()),
    };
  }

  close(): void {
    this.#agent.destroy();
  }
}

function createAgent(server: URL, proxyUrl: string | undefined): http.Agent {
  // Idle sockets go before a load balancer would drop them without a word.
  const options = { keepAlive: true, timeout: MINUTE / 2 };
  if (proxyUrl?.startsWith('socks')) return new SocksProxyAgent(proxyUrl, options);
  if (server.protocol === 'http:') return new http.Agent(options);
  return proxyUrl ? new HttpsProxyAgent({ ...options, proxy: proxyUrl }) : new https.Agent(options);
}

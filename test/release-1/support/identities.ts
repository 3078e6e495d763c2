// An API server chooses each object's uid and creation time itself, but a stored hash covers the uid, and a
// Node's age decides how it is treated. So the functions see Nodes that are the same in every run, and old.
import { once } from 'node:events';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';

const CREATED = '2020-01-01T00:00:00Z';

/** An `intercept` for the proxy in front of this server. */
export function lastingIdentities({ server, ca }) {
  const realUids = new Map();

  function disguise(key, value) {
    if (key !== 'metadata' || !value.uid) return value;
    realUids.set(`uid-${value.name}`, value.uid);
    return { ...value, uid: `uid-${value.name}`, creationTimestamp: CREATED };
  }

  return async ({ method, path, headers, body }) => {
    if (!/^\/api\/v1\/(nodes|namespaces\/kube-system(\?|$))/.test(path) || /[?&]watch=/.test(path))
      return undefined;
    const kept = Object.entries(headers).filter(([name]) =>
      /^(authorization|accept|content-type)$/.test(name),
    );
    const sent = body.toString().replace(/uid-[\w-]+/g, (uid) => realUids.get(uid) ?? uid);
    const call = request(server + path, { method, ca, headers: Object.fromEntries(kept) }).end(sent);
    const [response] = await once(call, 'response');
    const type = response.headers['content-type'];
    const answer = await text(response);
    return {
      status: response.statusCode,
      headers: { 'content-type': type },
      body: type.includes('json') ? JSON.parse(answer, disguise) : answer,
    };
  };
}

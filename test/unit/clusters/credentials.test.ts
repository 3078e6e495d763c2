import { STSClient } from '@aws-sdk/client-sts';
import { X509Certificate, createHash, createHmac } from 'node:crypto';
import { rootCertificates } from 'node:tls';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { eksToken } from '../../../lib/clusters/eks.ts';
import { KubeconfigFile } from '../../../lib/clusters/kubeconfig-file.ts';
import { bypassesProxy } from '../../../lib/clusters/no-proxy.ts';
import { readStoredKubeconfig } from '../../../lib/clusters/stored-kubeconfig.ts';
import { file } from '../../support/cli.ts';

const TOKEN = 's3cr3t-token';
const kubeconfig = (user = {}, cluster = {}) =>
  JSON.stringify({
    clusters: [{ name: 'c', cluster: { server: 'https://127.0.0.1:1', ...cluster } }],
    users: [{ name: 'u', user: { token: TOKEN, ...user } }],
    contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
  });

describe('a kubeconfig from a secret', () => {
  it.each([
    [kubeconfig({ exec: { command: 'true' } }), '"exec" is refused: it would run a command'],
    [kubeconfig({ 'auth-provider': { name: 'gcp' } }), '"auth-provider" is refused'],
    [kubeconfig({ tokenFile: '/x' }), '"tokenFile" is refused: it would read a file'],
    [kubeconfig({ 'client-key': '/x' }), '"client-key" is refused'],
    [kubeconfig({}, { 'certificate-authority': '/x' }), '"certificate-authority" is refused'],
    [kubeconfig({}, { 'insecure-skip-tls-verify': true }), "needs the Cluster's insecureSkipTlsVerify"],
    [kubeconfig({}, { server: 'http://127.0.0.1:1' }), 'must start with https://'],
    [kubeconfig({ token: `${TOKEN}\nmore` }), 'characters that a header cannot carry'],
    [kubeconfig({ 'client-certificate-data': 'eA==', 'client-key-data': btoa(TOKEN) }), 'are damaged'],
    [kubeconfig().slice(0, -5), 'neither YAML nor JSON'],
    [TOKEN, 'its top level'],
  ])('is refused, without being quoted: case %#', (text, reason) => {
    expect(() => readStoredKubeconfig(text, false)).toThrow(reason);
    expect(() => readStoredKubeconfig(text, false)).not.toThrow(TOKEN);
  });

  it("tells a token's expiry", () => {
    const token = `h.${Buffer.from('{"exp":1800000000}').toString('base64url')}.s`;
    expect(readStoredKubeconfig(kubeconfig({ token }), false).expiresAt).toBe(1_800_000_000_000);
  });
});

describe("the user's own kubeconfig", () => {
  const authorization = async (path) =>
    (await (await (await KubeconfigFile.load(path)).endpoint('x')).credentials()).headers.Authorization;

  it('may run a plugin and name a token file', async () => {
    const args = ['-p', 'JSON.stringify({status: {token: "from-plugin"}})'];
    expect(
      await authorization(file(kubeconfig({ token: undefined, exec: { command: process.execPath, args } }))),
    ).toBe('Bearer from-plugin');
    expect(await authorization(file(kubeconfig({ token: undefined, tokenFile: file('from-file\n') })))).toBe(
      'Bearer from-file',
    );
  });

  it('is merged from $KUBECONFIG, where the first file wins', async () => {
    process.env.KUBECONFIG = ['/nonexistent', file(kubeconfig({ token: 'first' })), file(kubeconfig())].join(
      ':',
    );
    expect(await authorization(undefined)).toBe('Bearer first');
  });

  it.each([
    [
      { HTTPS_PROXY: '', https_proxy: 'proxy.test:3128', NO_PROXY: '', no_proxy: '' },
      'http://proxy.test:3128',
    ],
    [{ HTTPS_PROXY: 'proxy.test:3128', NO_PROXY: '', no_proxy: 'api.test' }, undefined],
  ])('passes over an empty proxy variable, as kubectl does: case %#', async (env, proxyUrl) => {
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    const loaded = await KubeconfigFile.load(file(kubeconfig({}, { server: 'https://api.test' })));
    expect((await loaded.endpoint('x')).proxyUrl).toBe(proxyUrl);
  });

  it.each([
    ['https://127.0.0.1:6443', '', true],
    ['https://api.example.com', 'other.com, .example.com', true],
    ['https://notexample.com', 'example.com', false],
    ['https://api.example.com:6443', 'api.example.com:443', false],
    ['https://192.0.2.7:6443', '192.0.2.0/24', true],
    ['https://[2001:db8::1]', '192.0.2.0/24,x/y', false],
  ])('reaches %s past the proxy under NO_PROXY=%s: %s', (server, noProxy, bypasses) =>
    expect(bypassesProxy(server, noProxy)).toBe(bypasses),
  );
});

it('signs an EKS token as Signature Version 4, worked out by hand, says', async () => {
  const credentials = { accessKeyId: 'AKIDEXAMPLE', secretAccessKey: 'secret/key', sessionToken: 'a+b/c=' };
  const token = await eksToken(
    new STSClient({ region: 'eu-central-1', credentials }),
    'prod',
    new Date('2026-03-04T05:06:07Z'),
  );
  expect(token).toMatch(/^k8s-aws-v1\.[\w-]+$/);
  const url = new URL(Buffer.from(token.slice('k8s-aws-v1.'.length), 'base64url').toString());

  const scope = '20260304/eu-central-1/sts/aws4_request';
  const query = {
    Action: 'GetCallerIdentity',
    Version: '2011-06-15',
    'X-Amz-Algorithm': 'AWS4-HMAC-SHA256',
    'X-Amz-Credential': `AKIDEXAMPLE/${scope}`,
    'X-Amz-Date': '20260304T050607Z',
    'X-Amz-Expires': '60',
    'X-Amz-Security-Token': 'a+b/c=',
    'X-Amz-SignedHeaders': 'host;x-k8s-aws-id',
  };
  const sha256 = (text) => createHash('sha256').update(text).digest('hex');
  const hmac = (key, text) => createHmac('sha256', key).update(text).digest();
  const headers = 'host:sts.eu-central-1.amazonaws.com\nx-k8s-aws-id:prod\n';
  const request = [
    'GET',
    '/',
    String(new URLSearchParams(query)),
    headers,
    'host;x-k8s-aws-id',
    sha256(''),
  ].join('\n');
  const key = scope.split('/').reduce(hmac, 'AWS4secret/key');
  const signature = hmac(
    key,
    ['AWS4-HMAC-SHA256', '20260304T050607Z', scope, sha256(request)].join('\n'),
  ).toString('hex');

  expect(url.origin + url.pathname).toBe('https://sts.eu-central-1.amazonaws.com/');
  expect(Object.fromEntries(url.searchParams)).toEqual({ ...query, 'X-Amz-Signature': signature });
});

it.each([
  ['us-east-1', 'sts.us-east-1.amazonaws.com'],
  ['cn-north-1', 'sts.cn-north-1.amazonaws.com.cn'],
  ['us-gov-west-1', 'sts.us-gov-west-1.amazonaws.com'],
  ['eusc-de-east-1', 'sts.eusc-de-east-1.amazonaws.eu'],
  ['us-iso-east-1', 'sts.us-iso-east-1.c2s.ic.gov'],
])("names the STS host of %s's partition in an EKS token", async (region, host) => {
  const token = await eksToken(new STSClient({ region }), 'prod');
  expect(new URL(Buffer.from(token.split('.')[1], 'base64url').toString()).host).toBe(host);
});

it('tells when the last certificate authority of a stored bundle ends', () => {
  const ends = (pem) => Date.parse(new X509Certificate(pem).validTo);
  const [first, last] = rootCertificates.slice(0, 2).sort((a, b) => ends(a) - ends(b));
  const stored = kubeconfig({}, { 'certificate-authority-data': btoa(`${first}\n${last}`) });
  expect(readStoredKubeconfig(stored, false).caExpiresAt).toBe(ends(last));
});

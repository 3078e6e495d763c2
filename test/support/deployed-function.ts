import { GetFunctionConfigurationCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { GetObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cacheFolder } from '../../lib/local/binaries.ts';
import { ACCOUNT, REGION } from './iam.ts';

export const awsTool = (name) => join(cacheFolder(), 'aws-tools', 'bin', name);

const RUNTIME = `
  const [file, name] = process.env._HANDLER.split('.');
  const handler = (await import('./' + file + '.mjs'))[name];
  process.on('message', ({ event, timeout }) => {
    const end = Date.now() + timeout * 1000;
    handler(event, { functionName: process.env.AWS_LAMBDA_FUNCTION_NAME, awsRequestId: crypto.randomUUID(), getRemainingTimeInMillis: () => end - Date.now() }).then(
      (result) => process.send({ result }),
      (error) => process.send({ error: error.stack }),
    );
  });
  process.send({ runtime: 'nodejs' + parseInt(process.versions.node) + '.x' });
`;

/** Runs the code that was uploaded, with the environment that was deployed and no other. */
export async function runDeployed({ name, physicalName, code, folder, motoUrl, proxyUrl }) {
  const { Environment, Handler, Runtime, Timeout } = await new LambdaClient({ endpoint: motoUrl }).send(
    new GetFunctionConfigurationCommand({ FunctionName: physicalName }),
  );
  const { Body } = await new S3Client({ endpoint: motoUrl }).send(
    new GetObjectCommand({ Bucket: `cdk-hnb659fds-assets-${ACCOUNT}-${REGION}`, Key: code.S3Key }),
  );
  const cwd = join(folder, name);
  await writeFile(`${cwd}.zip`, await Body.transformToByteArray());
  execFileSync(awsTool('python'), ['-m', 'zipfile', '-e', `${cwd}.zip`, cwd]);

  // A file, unlike a pipe, has every line by the time that the answer comes.
  const log = openSync(`${cwd}.log`, 'a');
  const child = spawn(awsTool('node'), ['--input-type=module', '-e', RUNTIME], {
    cwd,
    stdio: ['ignore', log, log, 'ipc'],
    env: {
      ...Environment.Variables,
      ...credentialsFor(name, proxyUrl),
      _HANDLER: Handler,
      AWS_LAMBDA_FUNCTION_NAME: physicalName,
    },
  });
  closeSync(log);
  const [{ runtime }] = await once(child, 'message');
  if (runtime !== Runtime) throw new Error(`${name} is deployed for ${Runtime}, but runs on ${runtime}`);

  async function call(event) {
    child.send({ event, timeout: Timeout });
    const [{ result, error }] = await once(child, 'message');
    if (error) throw new Error(error);
    return result;
  }
  let previous = Promise.resolve();

  return {
    /** There is one instance, and it takes one event at a time. */
    invoke: (event) => (previous = previous.catch(() => undefined).then(() => call(event))),
    logs: () =>
      readFileSync(`${cwd}.log`, 'utf8')
        .split('\n')
        .filter((line) => line.startsWith('{'))
        .map((line) => JSON.parse(line)),
    stop: () => child.kill(),
  };
}

/** The proxy knows a caller by its access key. */
export const credentialsFor = (caller, endpoint) => ({
  AWS_ACCESS_KEY_ID: caller,
  AWS_SECRET_ACCESS_KEY: 'test',
  AWS_REGION: REGION,
  AWS_ENDPOINT_URL: endpoint,
  AWS_EC2_METADATA_DISABLED: 'true',
});

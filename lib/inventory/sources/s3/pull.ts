import { GetObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { addAbortSignal, type Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type { S3Pull, SourceSpec } from '../../../model/api/source.ts';
import { messageOf } from '../../../util/problem.ts';
import { MAX_INVENTORY_BYTES, TOO_LARGE } from '../../files/limits.ts';
import { absenceFrom } from '../../listing.ts';
import type { ReadFile, Snapshot } from '../types.ts';

type S3Source = Extract<SourceSpec, { type: 's3' }>;

async function download({ bucket, key, region }: S3Pull, abortSignal: AbortSignal): Promise<Buffer> {
  const client = new S3Client({ region, followRegionRedirects: true });
  try {
    const object = await client.send(new GetObjectCommand({ Bucket: bucket, Key: key }), { abortSignal });
    if ((object.ContentLength ?? 0) > MAX_INVENTORY_BYTES) throw new Error(TOO_LARGE);
    // A connection that breaks off fails the stream, so part of a file is never taken for the whole.
    return await buffer(addAbortSignal(abortSignal, object.Body as Readable));
  } finally {
    client.destroy();
  }
}

export async function listS3(source: S3Source, signal: AbortSignal, read: ReadFile): Promise<Snapshot> {
  const name = `s3://${source.pull.bucket}/${source.pull.key}`;
  // Not the object's own time: when only the Source's mapping changes, the new reading must still win.
  const startedAt = new Date().toISOString();
  const bytes = await download(source.pull, signal).catch((cause: unknown) => {
    throw new Error(`${name}: ${messageOf(cause)}`, { cause });
  });
  const listing = await read(bytes, { name, source }).catch((cause: unknown) => {
    // A source's error is shown on one line, which has no room for a suggested Source.
    const advice = '. `nodesync validate -i FILE` suggests a Source for it';
    throw new Error(messageOf(cause).replace(/\. This Source would.*/s, advice), { cause });
  });
  // An object is replaced whole, so nothing can have shifted.
  const isGone = absenceFrom({ ...listing, scope: undefined });
  return { listing, startedAt, confirmGone: (ids) => Promise.resolve(ids.filter(isGone)) };
}

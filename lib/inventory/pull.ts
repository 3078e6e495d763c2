import { isPulled, pullInterval, type SourceSpec } from '../model/api/source.ts';
import { listEc2 } from './sources/ec2/instances.ts';
import { listNetbox } from './sources/netbox/pull.ts';
import { listS3 } from './sources/s3/pull.ts';
import type { PullContext, Snapshot } from './sources/snapshot.ts';

export { isPulled, pullInterval } from '../model/api/source.ts';
export type { PullContext, Snapshot };

/** Reads a pull source to its end. Throws rather than return a part. */
export async function listSource(source: SourceSpec, context: PullContext): Promise<Snapshot> {
  if (source.type === 'netbox' && source.pull) return listNetbox(source.pull, source, context);
  if (source.type === 'ec2' && source.pull) return listEc2(source.pull.regions, source, context.signal);
  if (source.type === 's3') return listS3(source.pull, source, context.signal);
  throw new Error('the source has no pull settings');
}

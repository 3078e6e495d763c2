import type { SourceKind } from '../types.ts';

export const s3: SourceKind = {
  list(source, { signal }, readFile) {
    if (source.type !== 's3') return undefined;
    return import('./pull.ts').then(({ listS3 }) => listS3(source, signal, readFile));
  },
};

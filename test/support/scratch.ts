import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

// One folder for the files of a whole run, removed when that ends.
export default function makeScratch(project) {
  const scratch = mkdtempSync(join(tmpdir(), 'nodesync-files-'));
  project.provide('scratch', scratch);
  return () => rmSync(scratch, { recursive: true, force: true });
}

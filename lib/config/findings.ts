import { describeIssue, type FieldIssue, type FieldPath } from '../util/validation.ts';
import type { YamlDocument } from './yaml-document.ts';

/** Everything wrong with a configuration, so that one run shows it all. */
export class Findings {
  readonly errors: string[] = [];
  readonly warnings: string[] = [];

  error(document: YamlDocument, path: FieldPath, message: string): void {
    this.add(document, [], { errors: [{ path, message }] });
  }

  add(
    document: YamlDocument,
    parent: FieldPath,
    found: { errors: FieldIssue[]; warnings?: FieldIssue[] },
  ): void {
    const describe = (issue: FieldIssue): string => {
      const path = [...parent, ...issue.path];
      return `${document.locate(path)}: ${describeIssue({ ...issue, path }).slice(0, 900)}`;
    };
    for (const issue of found.errors) this.errors.push(describe(issue));
    for (const issue of found.warnings ?? []) this.warnings.push(describe(issue));
  }
}

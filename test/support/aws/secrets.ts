import { arn } from '../iam.ts';
import { refuse } from './refusal.ts';

/** Secrets Manager's descriptions, which are current, and its listing, which is as old as the test wants. */
export class Secrets {
  secrets = [];
  listing = [];
  described = 0;
  /** The error that describing meets, if any. */
  refusal?: string;

  add(Name, Tags = []) {
    this.secrets.push({ Name, Tags, ARN: arn('secretsmanager', `secret:${Name}-AbCdEf`) });
    return this.secrets.at(-1);
  }

  /** The listing as it would be now. */
  current = () => structuredClone(this.secrets.filter(({ DeletedDate }) => !DeletedDate));

  serve({ operation, input }) {
    if (operation === 'ListSecrets') return { SecretList: this.listing };
    this.described++;
    if (this.refusal) refuse(this.refusal);
    return (
      this.secrets.find(({ ARN, Name }) => [ARN, Name].includes(input.SecretId)) ??
      refuse('ResourceNotFoundException')
    );
  }
}

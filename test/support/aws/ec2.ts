/** DescribeInstances, in an account that hides its managed instances. */
export class Ec2 {
  /** What EC2 answers just now, which may lag behind its events: `{id, state, tags, isManaged}`. */
  instances = [];
  /** The ids that each call asked for. */
  calls = [];

  serve({ input, region }) {
    const ids = Object.keys(input).flatMap((key) => (key.startsWith('Filter.1.Value.') ? input[key] : []));
    if (ids.length > 200) throw new Error('a filter takes 200 values');
    this.calls.push(ids);
    const items = this.instances
      .filter(
        ({ id, isManaged }) =>
          (ids.length === 0 || ids.includes(id)) && (!isManaged || input.IncludeManagedResources === 'true'),
      )
      .map(({ id, state = 'running', tags = {} }) => {
        const tagSet = Object.entries(tags).map(
          ([key, value]) => `<item><key>${key}</key><value>${value}</value></item>`,
        );
        return `<item><instanceId>${id}</instanceId><instanceState><name>${state}</name></instanceState>
          <placement><availabilityZone>${region}a</availabilityZone></placement><tagSet>${tagSet.join('')}</tagSet></item>`;
      });
    return `<DescribeInstancesResponse><reservationSet><item><instancesSet>${items.join('')}</instancesSet></item></reservationSet></DescribeInstancesResponse>`;
  }
}

export class Refusal extends Error {
  constructor(name, message = name) {
    super(message);
    this.name = name;
  }
}

export function refuse(name, message?): never {
  throw new Refusal(name, message);
}

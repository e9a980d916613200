// Sends files to the service, each to a dataset, in parts.

import { call, find, put } from "../api.js";
import { inParallel, persistently } from "../tasks.js";
import { datasetFor } from "./datasets.js";

export class Upload {
  /** Each has a `name` and a `size`. Where the browser has it, it is a `File`. */
  files;
  datasets = []; // for each file, once it has one
  trouble = null; // why it stalls, while it keeps trying
  fault = null; // the error that has stopped it

  #onChange;
  #controller = new AbortController();
  #room = null;
  #running = null;
  #sending = new Map(); // the bytes that have left, for each part that is under way

  constructor(files, onChange) {
    this.files = files;
    this.#onChange = onChange;
  }

  /** Stands for the datasets of an earlier job, without their files. */
  static of(datasets, onChange) {
    const upload = new Upload(datasets.map(({ name, bytes }) => ({ name, size: bytes })), onChange);
    upload.datasets = datasets;
    return upload;
  }

  get ids() {
    return this.datasets.filter(Boolean).map(({ id }) => id);
  }

  get size() {
    return sum(this.files.map(({ size }) => size));
  }

  get sent() {
    const stored = ({ bytes, part_bytes, missing }) =>
      bytes - sum(missing.map((number) => Math.min(part_bytes, bytes - number * part_bytes)));
    return sum(this.datasets.map(stored)) + sum([...this.#sending.values()]);
  }

  get isDone() {
    return this.ids.length === this.files.length && this.datasets.every(({ missing }) => !missing.length);
  }

  get isUnderWay() {
    return !this.isDone && !this.#controller.signal.aborted;
  }

  get lacksRoom() {
    return [413, 507].includes(this.fault?.status);
  }

  /** Whether the service has enough of the first file for a preview. */
  get hasEnds() {
    const [first] = this.datasets;
    return first !== undefined && !first.missing.some((number) => isEnd(first, number));
  }

  /** Starts once the promise `room` has resolved. */
  begin(room) {
    this.#room = room;
    this.finish();
  }

  /**
   * Sends what the service lacks, and resolves to whether it then has all. A later call asks the
   * service again, so it resumes after a fault, and replaces a dataset that has expired.
   */
  finish() {
    this.#running ??= this.#run().finally(() => (this.#running = null));
    return this.#running;
  }

  /** Of the first file, read with the options in `query`. */
  async preview(query, signal) {
    const request = () => call("GET", `/datasets/${this.ids[0]}/preview?${query}`, { signal });
    const answer = () => persistently(request, { signal, onTrouble() {} });
    try {
      return await answer();
    } catch (error) {
      // The dataset may have expired while the form stood open.
      if (error.status === 404 && (await this.finish())) return answer();
      throw error;
    }
  }

  cancel() {
    this.#controller.abort();
  }

  async #run() {
    const controller = (this.#controller = new AbortController());
    const { signal } = controller;
    this.fault = null;
    try {
      await this.#room;
      await inParallel([...this.files.keys()], (index) => this.#open(index, signal));
      await inParallel(this.#missingParts(), (part) => this.#send(part, signal));
    } catch (error) {
      if (!signal.aborted) this.fault = error;
      controller.abort(); // which stops the other parts
    }
    this.trouble = null;
    this.#onChange();
    return !signal.aborted;
  }

  async #open(index, signal) {
    const file = this.files[index];
    const id = this.datasets[index]?.id;
    this.datasets[index] = await this.#persistently(file, signal, async () => {
      const known = id && (await find(`/datasets/${id}`, { signal }));
      if (known) return known;
      if (file instanceof File) return datasetFor(file, signal);
      throw new Error(`The service no longer has ${file.name}. Choose the file again.`);
    });
    this.#onChange();
  }

  /** The first file's ends come first, since the preview waits for them. */
  #missingParts() {
    const parts = this.datasets.flatMap((dataset, index) =>
      dataset.missing.map((number) => ({ file: this.files[index], dataset, number })),
    );
    const isUrgent = ({ dataset, number }) => dataset === this.datasets[0] && isEnd(dataset, number);
    return [...parts.filter(isUrgent), ...parts.filter((part) => !isUrgent(part))];
  }

  async #send(part, signal) {
    const { file, dataset, number } = part;
    const blob = file.slice(number * dataset.part_bytes, (number + 1) * dataset.part_bytes);
    const onProgress = (bytes) => {
      this.#sending.set(part, bytes);
      this.#onChange();
    };
    await this.#persistently(file, signal, () =>
      put(`/datasets/${dataset.id}/parts/${number}`, blob, { signal, onProgress })
        .finally(() => this.#sending.delete(part)),
    );
    dataset.missing = dataset.missing.filter((other) => other !== number);
    this.#onChange();
  }

  #persistently(file, signal, request) {
    const onTrouble = (problem) => {
      this.trouble = problem?.message;
      if (problem) this.#onChange();
    };
    return persistently(() => checkReadable(file).then(request), { signal, onTrouble });
  }
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function isEnd({ bytes, part_bytes }, number) {
  return number === 0 || (number + 1) * part_bytes >= bytes;
}

/** Otherwise its upload would fail just as if the service were away, or an old one be sorted. */
async function checkReadable(file) {
  if (!(file instanceof File)) return;
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error(`Cannot read ${file.name}: it is a folder, or it has changed or moved. Choose the file again.`);
  });
}

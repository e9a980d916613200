// The service's time. Its jobs expire by its own clock, however the browser's is set.

let lead = 0; // in milliseconds

export function setServiceTime(dateHeader) {
  if (dateHeader) lead = Date.parse(dateHeader) - Date.now();
}

export const serviceTime = () => Date.now() + lead;

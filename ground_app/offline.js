// The service worker: cache first, and every successful response is cached unless its request forbids that.
// Installed apps poll this file's URL.
"use strict";
const { version, requiredFiles, optionalFiles } = PRECACHE_MANIFEST; // firenet_tf/app/bundle.py prepends this.
const CACHE_PREFIX = `firenet ${registration.scope} `;
const CACHE_NAME = CACHE_PREFIX + version;

oninstall = (event) => event.waitUntil(precacheFiles());
onactivate = (event) => event.waitUntil(deleteOldCaches().then(() => clients.claim()));
onmessage = (event) => event.waitUntil(clients.claim().catch(() => {})); // It fails until this worker is active.
onfetch = (event) => {
  if (event.request.method === "GET" && event.request.cache !== "no-store") event.respondWith(handleFetch(event.request));
};

/** Caches the required files, and the optional ones that an earlier version cached, so that an update works offline. */
async function precacheFiles() {
  const urls = [...requiredFiles];
  for (const url of optionalFiles) {
    if (await caches.match(url)) urls.push(url);
  }
  const cache = await caches.open(CACHE_NAME);
  await cache.addAll(urls.map((url) => new Request(url, { cache: "no-cache" })));
}

async function deleteOldCaches() {
  for (const name of await caches.keys()) {
    if (name.startsWith(CACHE_PREFIX) && name !== CACHE_NAME) await caches.delete(name);
  }
}

async function handleFetch(request) {
  const cache = await caches.open(CACHE_NAME);
  const cachedResponse = await cache.match(request, { ignoreSearch: true, ignoreVary: true });
  if (cachedResponse) return cachedResponse;
  const response = await fetch(request);
  if (response.ok) await cache.put(request, response.clone()).catch(reportCacheError);
  return response;
}

async function reportCacheError() {
  for (const client of await clients.matchAll()) client.postMessage("cache-error");
}

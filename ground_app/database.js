// Promise-based access to an IndexedDB database that has one object store.
const DATABASE_VERSION = 1;

/**
 * Returns `runTransaction(mode, createRequest)` for the store `storeName`. That runs `createRequest(store)` in a
 * transaction of `mode`, and resolves to its result once it is committed.
 */
export function connectStore(databaseName, storeName, storeOptions) {
  let databasePromise = null;
  const openDatabase = () =>
    new Promise((resolve, reject) => {
      const request = indexedDB.open(databaseName, DATABASE_VERSION);
      request.onupgradeneeded = () => request.result.createObjectStore(storeName, storeOptions);
      request.onsuccess = () => resolve(request.result);
      request.onerror = () => reject(request.error);
    });
  return async (mode, createRequest) => {
    databasePromise ??= openDatabase();
    const transaction = (await databasePromise).transaction(storeName, mode);
    const request = createRequest(transaction.objectStore(storeName));
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  };
}

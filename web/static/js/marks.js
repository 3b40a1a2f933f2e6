export function markFollowed(key, root = document) {}

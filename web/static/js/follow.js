let key = null;
export const followed = () => key;
export function follow(wanted) {
  key = wanted ?? null;
  document.dispatchEvent(new Event("view-changed"));
}

# A list to which items are added, and in which they are ticked off and deleted.
- name: Add an item and reload
  steps:
    - &write {type: Buy milk}
    - &add
      first_of:
        - keys: Enter
        - click: [add, create, save, "+"]
        - click: {selector: "[type=submit], form button"}
    - reload
- name: Mark an item as done
  steps:
    - *write
    - *add
    - first_of:
        - click: {near: Buy milk, selector: "[type=checkbox], [role=checkbox]"}
        - click: {near: Buy milk, text: [done, complete, completed, toggle, "✓", "✔"]}
        - click: {near: Buy milk, selector: "[class*=check], [class*=toggle]"}
        - click: Buy milk
- name: Delete an item
  steps:
    - *write
    - *add
    - first_of:
        - click: {near: Buy milk, text: [delete, remove, x, "×", "✕", "✖", "❌", "🗑"]}
        - click: {near: Buy milk, selector: "[class*=delete], [class*=remove], [class*=destroy]"}

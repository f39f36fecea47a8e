"""What a sandbox is made from: a task's images, what they hold, and the services that they start."""

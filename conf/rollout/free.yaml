name: free
require_success: false

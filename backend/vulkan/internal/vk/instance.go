package vk

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"unsafe"
)

const version11 = 1<<22 | 1<<12

// ErrNotBuilt is why a program that cannot load Vulkan has no instance.
var ErrNotBuilt = errors.New("this program has no Vulkan support: it was built with the tag novulkan, " +
	"or Vulkan cannot be loaded on " + runtime.GOOS + "/" + runtime.GOARCH)

// ErrNoValidation is why an instance cannot validate.
var ErrNoValidation = errors.New("the Khronos validation layer is missing: " +
	"install the Vulkan SDK or the package vulkan-validationlayers")

// loader has the commands that need no instance.
type loader struct {
	getProcAddr, createInstance, enumerateVersion, enumerateExtensions proc
}

var load = sync.OnceValues(func() (*loader, error) {
	addr, err := openLoader()
	if err != nil {
		return nil, err
	}
	l := &loader{getProcAddr: newProc("vkGetInstanceProcAddr", addr)}
	err = resolve(&l.getProcAddr, 0, map[string]*proc{
		"vkCreateInstance":                       &l.createInstance,
		"vkEnumerateInstanceVersion":             &l.enumerateVersion,
		"vkEnumerateInstanceExtensionProperties": &l.enumerateExtensions,
	})
	if err != nil {
		return nil, fmt.Errorf("the Vulkan loader is older than 1.1: %w", err)
	}
	return l, nil
})

// extensions lists those of a layer or, given nil, of the loader and drivers.
func (l *loader) extensions(layer *byte) ([]string, error) {
	return extensionNames(func(count *uint32, items *extensionProperties) error {
		return l.enumerateExtensions.try(uintptr(unsafe.Pointer(layer)),
			uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
	})
}

func extensionNames(command func(*uint32, *extensionProperties) error) ([]string, error) {
	list, err := enumerate(command)
	names := make([]string, len(list))
	for i := range list {
		names[i] = goString(&list[i].ExtensionName[0])
	}
	return names, err
}

// among returns those of the wanted extensions that are offered.
func among(offered []string, wanted ...string) []string {
	return slices.DeleteFunc(wanted, func(name string) bool { return !slices.Contains(offered, name) })
}

// Instance is a connection to the system's drivers.
type Instance struct {
	handle    uintptr
	messenger uintptr
	log       *Log

	destroy, enumerateDevices, enumerateExtensions proc
	getProperties, getProperties2                  proc
	getFeatures2, getMatrices                      proc
	getMemory, getFamilies                         proc
	createDevice, getDeviceProcAddr                proc
	createMessenger, destroyMessenger              proc
}

// NewInstance connects to the drivers. Given a log, it does so through the
// validation layer, which reports there until the instance is destroyed.
func NewInstance(log *Log) (*Instance, error) {
	l, err := load()
	if err != nil {
		return nil, err
	}
	offered, err := l.extensions(nil)
	if err != nil {
		return nil, err
	}
	info := instanceCreateInfo{
		SType: structureTypeInstanceCreateInfo,
		PApplicationInfo: &applicationInfo{
			SType:       structureTypeApplicationInfo,
			PEngineName: cString("Reprise"),
			APIVersion:  version11,
		},
	}
	// The loader hides MoltenVK from those who do not ask for it.
	extensions := among(offered, khrPortabilityEnumerationExtensionName)
	if len(extensions) > 0 {
		info.Flags = instanceCreateEnumeratePortabilityBitKHR
	}
	if log != nil {
		if err := l.addValidation(&info); err != nil {
			return nil, err
		}
		extensions = append(extensions, extDebugUtilsExtensionName)
	}
	info.EnabledExtensionCount, info.PpEnabledExtensionNames = uint32(len(extensions)), cStrings(extensions)

	in := &Instance{log: log}
	err = l.createInstance.try(uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&in.handle)))
	if log != nil && errors.Is(err, result(errorLayerNotPresent)) {
		err = ErrNoValidation // its manifest is there, but its library is not
	}
	if err != nil {
		return nil, err
	}
	err = resolve(&l.getProcAddr, in.handle, map[string]*proc{
		"vkDestroyInstance":                        &in.destroy,
		"vkEnumeratePhysicalDevices":               &in.enumerateDevices,
		"vkEnumerateDeviceExtensionProperties":     &in.enumerateExtensions,
		"vkGetPhysicalDeviceFeatures2":             &in.getFeatures2,
		"vkGetPhysicalDeviceProperties":            &in.getProperties,
		"vkGetPhysicalDeviceProperties2":           &in.getProperties2,
		"vkGetPhysicalDeviceMemoryProperties":      &in.getMemory,
		"vkGetPhysicalDeviceQueueFamilyProperties": &in.getFamilies,
		"vkCreateDevice":                           &in.createDevice,
		"vkGetDeviceProcAddr":                      &in.getDeviceProcAddr,
	})
	// It is missing unless a driver has its extension.
	_ = resolve(&l.getProcAddr, in.handle, map[string]*proc{"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR": &in.getMatrices})
	if err == nil && log != nil {
		err = in.listen(l)
	}
	if err != nil {
		in.Destroy()
		return nil, err
	}
	return in, nil
}

// Destroy ends the connection, after its devices are destroyed.
func (in *Instance) Destroy() {
	if in.messenger != 0 {
		in.destroyMessenger.call(in.handle, in.messenger, 0)
	}
	in.destroy.call(in.handle, 0)
	logs.Delete(in.handle)
}
